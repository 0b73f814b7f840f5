"""Drawing a triangle mesh in gray: orthographic, with ambient and one directional light."""

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.kernels.compiler import kernel


@kernel
def rasterise(points: Floats, triangles: Array, albedo: Floats, light: Floats, ambient: float, out: Floats) -> None:
    """Draw over `out`. `points` are in pixels, x right, y up from the bottom and z toward the viewer.

    Triangles are anticlockwise from outside. The length of `light` is its strength.
    """
    normals = np.zeros(points.shape, np.float32)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
        for corner in (a, b, c):
            normals[corner, 0] += uy * vz - uz * vy
            normals[corner, 1] += uz * vx - ux * vz
            normals[corner, 2] += ux * vy - uy * vx
    shades = np.empty(len(points), np.float32)
    for v in range(len(points)):
        x, y, z = normals[v, 0], normals[v, 1], normals[v, 2]
        facing = (x * light[0] + y * light[1] + z * light[2]) / (np.sqrt(x * x + y * y + z * z) + 1e-12)
        shades[v] = albedo[v] * (ambient + max(facing, 0))

    height, width = out.shape
    depths = np.full(out.shape, -np.inf, np.float32)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, ay, bx, by, cx, cy = (points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1])
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if not area > 0:
            continue
        for row in range(int(max(min(ay, by, cy) + 0.5, 0)), int(min(max(ay, by, cy) + 0.5, height))):
            for column in range(int(max(min(ax, bx, cx) + 0.5, 0)), int(min(max(ax, bx, cx) + 0.5, width))):
                x, y = column + 0.5, row + 0.5
                of_a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                of_b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                of_c = 1 - of_a - of_b
                depth = of_a * points[a, 2] + of_b * points[b, 2] + of_c * points[c, 2]
                if min(of_a, of_b, of_c) > -1e-5 and depth > depths[row, column]:
                    depths[row, column] = depth
                    out[height - 1 - row, column] = of_a * shades[a] + of_b * shades[b] + of_c * shades[c]
