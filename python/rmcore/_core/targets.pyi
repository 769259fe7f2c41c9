from rmcore._arguments import Column, FloatArray
from rmcore.targets import _Description

def evaluate(
    description: _Description, x: Column, normals: FloatArray | None, count: int, /
) -> FloatArray: ...
