// Finds each label of a chart a place that is free. Whatever takes room is a set of discs, so that
// a slanted label is tested as a level one is.

const LABEL_FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const LABEL_RADIUS_PX = 7;
const RULER = Object.assign(document.createElement("canvas").getContext("2d"), {
  font: LABEL_FONT,
});

const textWidth = (text) => RULER.measureText(text).width;
const between = (from, to, share) => from.map((start, axis) => start + (to[axis] - start) * share);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

class Labels {
  /** Labels stay within `frame`, and are drawn in `layer`. */
  constructor(frame, layer) {
    Object.assign(this, { frame, layer, taken: [] });
  }

  avoid(at, radius = MARK_RADIUS_PX) {
    this.taken.push({ at, radius });
  }

  avoidLine(from, to) {
    const steps = Math.ceil(distance(from, to) / LABEL_RADIUS_PX) || 1;
    for (let step = 0; step <= steps; step++) this.avoid(between(from, to, step / steps), 0);
  }

  /**
   * Beside a line and parallel to it, as near as can be to `wanted`, a share of its length. Of
   * several wordings it takes the first that finds room, and gives that back.
   */
  along(wordings, from, to, wanted) {
    const [length, angle] = [distance(from, to), Math.atan2(to[1] - from[1], to[0] - from[0])];
    const placesFor = (width) => {
      const places = [];
      for (const side of [1, -1]) {
        for (let at = length - width / 2 - 4; at > Math.min(width, length) / 2 - 8; at -= 6) {
          const [[x, y], gap] = [between(from, to, at / length), side * (LABEL_RADIUS_PX + 2)];
          const cost = Math.abs(at / length - wanted) + (side < 0 ? 1 : 0);
          places.push({ at: [x + gap * Math.sin(angle), y - gap * Math.cos(angle)], angle, cost });
        }
      }
      return places.sort((a, b) => a.cost - b.cost);
    };
    return [wordings].flat().find((text) => this.place(text, placesFor(textWidth(text))));
  }

  /** Next to a point, or further off at the end of a leader. */
  near(text, point, farthest = 110) {
    const reach = [textWidth(text) / 2, LABEL_RADIUS_PX];
    const places = [];
    for (let gap = MARK_RADIUS_PX + 5; gap <= farthest; gap += 11) {
      for (const turn of [0, 8, 12, 4, 14, 2, 10, 6, 15, 1, 9, 7, 13, 3, 11, 5]) {
        const way = [Math.cos, Math.sin].map((part) => part((turn * Math.PI) / 8));
        const end = point.map((start, axis) => start + gap * way[axis]);
        const lean = [Math.sign(Math.round(way[0] * 2)), turn % 8 === 4 ? way[1] : 0];
        places.push({
          at: end.map((start, axis) => start + lean[axis] * reach[axis]),
          angle: 0,
          end,
        });
      }
    }
    const end = this.place(text, places)?.end;
    if (!end || distance(point, end) < 3 * MARK_RADIUS_PX) return;
    this.layer.prepend(svg("path", { class: "leader", d: `M${point}L${end}` }));
    this.avoidLine(point, end);
  }

  /** To the left of a point for a `side` of -1, or to its right for 1. It may move up or down. */
  beside(text, [x, y], side) {
    const across = x + side * (textWidth(text) / 2 + LABEL_RADIUS_PX);
    const rises = [0, 1, -1, 2, -2, 3, -3].map((step) => step * LABEL_RADIUS_PX);
    return this.place(
      text,
      rises.map((rise) => ({ at: [across, y - rise], angle: 0 })),
    );
  }

  /** At the first free place. With none the label is left out, and the tip still tells. */
  place(text, places) {
    const { left, right, top, bottom } = this.frame;
    const half = Math.max(textWidth(text) / 2 - LABEL_RADIUS_PX / 2, 0);
    const steps = Math.ceil(half / (LABEL_RADIUS_PX / 2)) || 1;
    const isFree = ({ at: [x, y], radius }) =>
      x - radius > left &&
      x + radius / 2 < right &&
      y - radius > top &&
      y + radius < bottom &&
      this.taken.every((other) => distance(other.at, [x, y]) >= other.radius + radius);
    for (const place of places) {
      const [[x, y], { angle }] = [place.at, place];
      const ends = [-half, half].map((way) => [
        x + way * Math.cos(angle),
        y + way * Math.sin(angle),
      ]);
      const disc = (_, step) => ({ at: between(...ends, step / steps), radius: LABEL_RADIUS_PX });
      const discs = Array.from({ length: steps + 1 }, disc);
      if (!discs.every(isFree)) continue;
      this.taken.push(...discs);
      const transform = `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`;
      this.layer.append(svg("text", { class: "label", transform }, text));
      return place;
    }
    return null;
  }
}
