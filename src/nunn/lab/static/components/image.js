// Images in the API's encoding: a size, and a gray or three RGB bytes per pixel, in base64.

import { html } from "../dom.js";
import { greyColormap } from "./colormaps.js";

const lookupTables = new Map();

/** Returns a colormap's 256 levels as RGBA pixels. */
function getLookupTable(colormap) {
  if (!lookupTables.has(colormap)) {
    const levels = Array.from({ length: 256 }, (_, level) => [...colormap(level / 255), 255]);
    lookupTables.set(colormap, new Uint32Array(Uint8Array.from(levels.flat()).buffer));
  }
  return lookupTables.get(colormap);
}

function paintPixels(canvas, width, height, getPixel) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let index = 0; index < pixels.length; index++) pixels[index] = getPixel(index);
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export function paintLevels(canvas, width, height, getLevel, colormap) {
  const lookupTable = getLookupTable(colormap);
  return paintPixels(canvas, width, height, (index) => lookupTable[getLevel(index)]);
}

export function paintImage(canvas, { width, height, data }, colormap = greyColormap) {
  const bytes = atob(data);
  const getByte = (index) => bytes.charCodeAt(index);
  if (bytes.length === width * height) return paintLevels(canvas, width, height, getByte, colormap);
  // A pixel is little-endian RGBA.
  const getPixel = (index) =>
    [2, 1, 0].reduce((pixel, channel) => (pixel << 8) | getByte(3 * index + channel), 255);
  return paintPixels(canvas, width, height, getPixel);
}

export const createImageCanvas = (image, colormap) =>
  paintImage(html("canvas", { class: "image" }), image, colormap);
