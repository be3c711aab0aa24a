// Lays a grid of square metres on the picture, by the homography through a ground's four points.

/** @typedef {[number, number, number]} Vector */

const MAX_SQUARES_A_SIDE = 20;

/** @type {(a: Vector, b: Vector) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @type {(a: Vector, b: Vector) => Vector} */
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

/** @type {(point: Point) => Vector} */
const homogeneous = ([x, y]) => [x, y, 1];

/** @type {(a: Point, b: Point) => number} */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/**
 * Returns the mapping that takes each of four points to its counterpart. It is that of `vision/ground.rs`.
 * @param {Point[]} sources
 * @param {Point[]} targets
 * @returns {(point: Point) => Point}
 */
function homography(sources, targets) {
  const from = sources.map(homogeneous);
  const to = targets.map(homogeneous);
  const sideOpposite = (/** @type {Vector[]} */ points, /** @type {number} */ corner) =>
    cross(points[(corner + 1) % 3], points[(corner + 2) % 3]);
  return (point) => {
    const weights = [0, 1, 2].map((corner) => {
      const side = sideOpposite(from, corner);
      return (dot(side, homogeneous(point)) * dot(sideOpposite(to, corner), to[3])) / dot(side, from[3]);
    });
    const [x, y, scale] = [0, 1, 2].map((axis) => weights.reduce((sum, weight, at) => sum + weight * to[at][axis], 0));
    return [x / scale, y / scale];
  };
}

/**
 * Turns and shifts the points so that the first is the origin and the second lies on the x axis.
 * @param {Point[]} metres
 * @returns {Point[]}
 */
function alongFirstSide(metres) {
  const shifted = metres.map(([x, y]) => [x - metres[0][0], y - metres[0][1]]);
  const [cos, sin] = shifted[1].map((coordinate) => coordinate / distance(metres[0], metres[1]));
  return shifted.map(([x, y]) => [x * cos + y * sin, y * cos - x * sin]);
}

/**
 * Returns the ends of that part of a grid line which lies between the corners.
 * @param {Point[]} corners
 * @param {number} axis
 * @param {number} level The line's coordinate on that axis.
 * @returns {Point[]}
 */
function chord(corners, axis, level) {
  const other = 1 - axis;
  const crossings = corners.flatMap((a) =>
    corners
      .filter((b) => a[axis] <= level && level < b[axis])
      .map((b) => a[other] + ((b[other] - a[other]) * (level - a[axis])) / (b[axis] - a[axis])),
  );
  return [Math.min(...crossings), Math.max(...crossings)].map((end) => (axis === 0 ? [level, end] : [end, level]));
}

/**
 * Returns the side of a square in metres, and the ends of each line as shares of the picture.
 * @param {Ground} ground
 */
export function grid({ picture, metres }) {
  const corners = alongFirstSide(metres);
  const toPicture = homography(corners, picture);
  const ranges = [0, 1].map((axis) => {
    const coordinates = corners.map((corner) => corner[axis]);
    return { min: Math.min(...coordinates), max: Math.max(...coordinates) };
  });
  const minStep = Math.max(...ranges.map(({ min, max }) => max - min)) / MAX_SQUARES_A_SIDE;
  const decade = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5].map((factor) => factor * decade).find((size) => size >= minStep) ?? 10 * decade;
  /** @type {Point[][]} */
  const lines = [];
  for (const [axis, { min, max }] of ranges.entries()) {
    for (let index = Math.floor(min / step) + 1; index * step < max; index++) {
      lines.push(chord(corners, axis, Math.max(index * step, min)).map(toPicture));
    }
  }
  return { step: Number(step.toPrecision(1)), lines };
}
