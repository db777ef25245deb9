"""CodeView's numbers for processors."""

CV_CFL_80386 = 0x03
CV_CFL_X64 = 0xD0
CV_CFL_ARM64 = 0xF6
