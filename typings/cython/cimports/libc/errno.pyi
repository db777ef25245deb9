errno: int
