// The shapes that can be picked, and how a click becomes a point of one.

/** A click this many pixels from the last point repeats it, and from the first closes the area. */
const SAME_SPOT = 12;
/** Nobody can click the very last pixel, so a point that is this many pixels from an edge is put on it. */
const NEAR_EDGE = 12;

/**
 * @typedef {object} Shape
 * @property {string} title
 * @property {boolean} isOfModel The others are keys of the camera.
 * @property {number} minPoints
 * @property {number} [maxPoints] One more click starts again.
 * @property {string} howToPick
 * @property {string} hint Is shown with the snippet.
 */

/**
 * All but a line or a zone go by their keys in the configuration.
 * @type {Record<string, Shape>}
 */
export const SHAPES = {
  place: {
    title: "line or zone",
    isOfModel: true,
    minPoints: 2,
    howToPick: "Click two points for a line, or more for a zone. People are counted by their feet.",
    hint: "A line's arrow points in. More than two points make a zone, which closes by itself.",
  },
  region: {
    title: "region",
    isOfModel: true,
    minPoints: 2,
    maxPoints: 2,
    howToPick: "Click two opposite corners of all that the model is to see. Small objects are then easier to find.",
    hint: "The model will see only this. A third click starts again.",
  },
  ignore: {
    title: "ignored area",
    isOfModel: true,
    minPoints: 3,
    howToPick: "Click three or more points around what the model is to ignore. People are placed by their feet.",
    hint: "This keeps the areas that are ignored now, and those that you have copied since.",
  },
  privacy: {
    title: "private area",
    isOfModel: false,
    minPoints: 3,
    howToPick: "Click three or more points around what nobody may see. It will be black in every picture.",
    hint: "This keeps the areas that are private now, and those that you have copied since.",
  },
  ground: {
    title: "ground",
    isOfModel: false,
    minPoints: 4,
    maxPoints: 4,
    howToPick: "For speeds, click four points on flat ground that you can measure, far apart and in order around it.",
    hint: "The grid should lie on the ground like square tiles. A fifth click starts again.",
  },
};

/**
 * Returns the shape's points after that click.
 * @param {string} shape
 * @param {Point[]} points
 * @param {MouseEvent} click
 * @param {DOMRect} picture
 * @returns {Point[]}
 */
export function withClick(shape, points, { clientX, clientY }, { left, top, width, height }) {
  const x = (clientX - left) / width;
  const y = (clientY - top) / height;
  const isAt = (/** @type {Point | undefined} */ point) =>
    point && Math.hypot((point[0] - x) * width, (point[1] - y) * height) < SAME_SPOT;
  if (isAt(points[0]) || isAt(points.at(-1))) return points;
  const placed = (/** @type {number} */ share, /** @type {number} */ side) => {
    // A point of the ground has been measured, so it stays exactly where it was clicked.
    if (shape === "ground") return Math.min(Math.max(Math.round(share * 1000) / 1000, 0), 1);
    if (share * side < NEAR_EDGE) return 0;
    if ((1 - share) * side < NEAR_EDGE) return 1;
    return Math.round(share * 100) / 100;
  };
  const kept = points.length === SHAPES[shape].maxPoints ? [] : points;
  return [...kept, [placed(x, width), placed(y, height)]];
}
