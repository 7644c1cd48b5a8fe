// The roofline: each layer's rate against its FLOPs for each byte, on logarithmic axes.

const PLOT_MARGIN = { left: 44, right: 10, top: 24, bottom: 38 };
const LARGEST_MARK = 17; // pixels of radius, for the layer with the most time
const SMALLEST_MARK = 3;
const TEXT_HEIGHT = 14;
const MOST_LABELS = 5;
const LONGEST_LABEL = 24;

/** The outline of a verdict's mark, with the area of a circle of radius `r`. The key has the same shapes. */
function markShape(verdict, r) {
  const polygon = (corners, reach) => {
    const angles = Array.from({ length: corners }, (_, at) => (2 * Math.PI * at) / corners);
    const points = angles.map((angle) => `${reach * r * Math.sin(angle)},${-reach * r * Math.cos(angle)}`);
    return shape("polygon", { points: points.join(" ") });
  };
  if (verdict === "present") return polygon(4, 1.253);
  return verdict === "idle" ? polygon(3, 1.555) : shape("circle", { r });
}

/** Maps values to pixels between `start` and `end`, with room around the outermost. */
function logAxis(values, start, end) {
  const powers = values.map(Math.log10);
  const [low, high] = [powers.reduce((a, b) => Math.min(a, b)), powers.reduce((a, b) => Math.max(a, b))];
  const spare = Math.max(0.12 * (high - low), (1.3 - (high - low)) / 2);
  const [from, to] = [low - spare, high + spare];
  const ticks = [];
  for (let power = Math.floor(from); power <= to; power++)
    for (const digit of to - from < 2.4 ? [1, 2, 5] : [1]) ticks.push(digit * 10 ** power);
  const at = (value) => start + ((Math.log10(value) - from) / (to - from)) * (end - start);
  const [least, most] = [10 ** from, 10 ** to];
  return { at, ticks: ticks.filter((tick) => least <= tick && tick <= most), least, most };
}

const tickText = (value) => (value < 0.001 ? value.toExponential(0) : whole(value));
const line = (name, x1, y1, x2, y2) => shape("line", { class: name, x1, y1, x2, y2 });
const label = (name, x, y, text) => shape("text", { class: name, x, y }, text);

/** Each roof starts where the memory's meets it, or at the left if that one is not known. */
function roofShapes({ roofs, memory }, x, y, svg) {
  let [above, shift] = [-Infinity, 0];
  const shapes = roofs.map((roof, at) => {
    const [from, height] = [memory ? roof.tflops / memory.slope : x.least, y.at(roof.tflops)];
    // A name goes beside that of a roof just above it.
    shift = height - above < TEXT_HEIGHT ? shift + textWidth(roofs[at - 1].text, svg) + 12 : 0;
    above = height;
    // Layers come closest to a roof on the right, so the left is the better place, where it is free.
    const [anchor, left] = memory ? ["end", x.at(x.most) - shift] : ["", x.at(from) + 4 + shift];
    const below = shift > 0 && at === roofs.length - 1;
    return [
      line(roof.isBound ? "roof bound" : "roof", x.at(from), height, x.at(x.most), height),
      label(`roof-name ${anchor}`, left, height + (below ? TEXT_HEIGHT - 2 : -4), roof.text),
    ];
  });
  if (!memory) return shapes;
  const top = roofs[0]?.tflops ?? y.most;
  const ends = [Math.max(x.least, y.least / memory.slope), Math.min(x.most, top / memory.slope)];
  const [x1, y1, x2, y2] = ends.flatMap((value) => [x.at(value), y.at(value * memory.slope)]);
  const name = label("roof-name", 10, -6, memory.text);
  name.setAttribute(
    "transform",
    `translate(${x1} ${y1}) rotate(${(180 / Math.PI) * Math.atan2(y2 - y1, x2 - x1)})`,
  );
  return [shapes, line("roof memory", x1, y1, x2, y2), name];
}

/** Names the largest marks, where a name covers no other text and no large mark. */
function nameMarks(svg, marks) {
  const frame = svg.getBoundingClientRect();
  const boxes = [...svg.querySelectorAll("text, .mark")].map((each) => each.getBoundingClientRect());
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const large = marks.slice(0, MOST_LABELS).filter(({ r }) => r > 2 * SMALLEST_MARK);
  for (const { layer, x, y, r } of large) {
    const name = shapedName(layer).length > LONGEST_LABEL ? layerName(layer) : shapedName(layer);
    const half = LONGEST_LABEL / 2;
    const text = name.length > LONGEST_LABEL ? `${name.slice(0, half - 4)}…${name.slice(-half - 3)}` : name;
    const reach = 1.3 * r + 3;
    const places = [
      ["", x + reach, y + 4],
      ["end", x - reach, y + 4],
      ["middle", x, y + reach + 10],
      ["end", x, y + reach + 10],
      ["middle", x, y - reach - 3],
    ];
    for (const [anchor, left, base] of places) {
      const element = svg.appendChild(label(`mark-name ${anchor}`, left, base, text));
      const box = element.getBoundingClientRect();
      const isInside =
        box.left >= frame.left + PLOT_MARGIN.left &&
        box.right <= frame.right &&
        box.bottom <= frame.bottom - PLOT_MARGIN.bottom;
      if (isInside && !boxes.some((other) => meet(box, other))) {
        boxes.push(box);
        break;
      }
      element.remove();
    }
  }
}

function rooflineView(svg, plot, layers) {
  const placed = plot.layers.map((id) => layers[id]); // the longest first, so that small marks lie on top
  const intensity = (layer) => layer.flops / layer.bytes;
  let width;

  function arrange() {
    if (!svg.clientWidth || svg.clientWidth === width) return;
    width = svg.clientWidth;
    const [left, right] = [PLOT_MARGIN.left, width - PLOT_MARGIN.right];
    const [top, bottom] = [PLOT_MARGIN.top, svg.clientHeight - PLOT_MARGIN.bottom];
    const { roofs, memory } = plot;
    const intensities = placed.map(intensity);
    // Both sides of each ridge are shown, and the roofs' names get room beyond the last mark.
    const ridges = memory ? roofs.map((roof) => roof.tflops / memory.slope) : [];
    const room = ridges.flatMap((ridge) => [ridge / 2, 2 * ridge, 2 * largest(intensities)]);
    const x = logAxis([...intensities, ...room], left, right);
    const ceilings =
      roofs.length || !memory ? roofs.map((roof) => roof.tflops) : [x.least * memory.slope * 2];
    const y = logAxis([...placed.map((layer) => layer.tflops), ...ceilings], bottom, top);
    const marks = placed.map((layer) => {
      const r = Math.max(LARGEST_MARK * Math.sqrt(layer.ns / placed[0].ns), SMALLEST_MARK);
      return { layer, x: x.at(intensity(layer)), y: y.at(layer.tflops), r };
    });
    fill(
      svg,
      x.ticks.map((tick) => [
        line("grid", x.at(tick), top, x.at(tick), bottom),
        label("middle", x.at(tick), bottom + 15, tickText(tick)),
      ]),
      y.ticks.map((tick) => [
        line("grid", left, y.at(tick), right, y.at(tick)),
        label("end", left - 6, y.at(tick) + 4, tickText(tick)),
      ]),
      line("axis", left, top, left, bottom),
      line("axis", left, bottom, right, bottom),
      label("", 0, 12, "TFLOP/s"),
      label("end", right, bottom + 32, "FLOPs for each byte"),
      roofShapes(plot, x, y, svg),
      marks.map(({ layer, x, y, r }) => {
        const facts = [layer.type, layer.shape, layer.time, `${layer.tflopsText} TFLOP/s`, layer.verdict];
        return shape(
          "a",
          { class: "mark", href: layerAddress(layer.id), "data-look": layer.verdict, tabindex: -1 },
          shape("title", {}, `${layer.name}\n${facts.filter(Boolean).join(" · ")}`),
          shape(
            "g",
            { transform: `translate(${x} ${y})` },
            markShape(layer.verdict, r),
            layer.verdict === "unknown" && r >= 6 && label("middle", 0, 4, "?"),
          ),
        );
      }),
    );
    nameMarks(svg, marks);
  }

  addEventListener("resize", arrange);
  return {
    arrange,
    point(layer) {
      svg.querySelector(".current")?.classList.remove("current");
      if (layer) svg.querySelector(`[href='${layerAddress(layer.id)}']`)?.classList.add("current");
    },
  };
}
