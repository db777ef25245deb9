"""Program databases: the MSF container and the streams inside it."""
