from cython import Py_buffer, p_void, pointer

def PyBuffer_FillInfo(
    view: pointer[Py_buffer], owner: object, data: p_void, size: int, readonly: int, flags: int
) -> int: ...
