// Each column's fuzzy sets, with the picked row's value marked.

function partition(j, sets) {
  const [WIDTH, LEFT, TOP, BASE] = [300, 14, 20, 84],
    column = tested[j],
    value = state.cells[j];
  const peaks = sets.map((set) => set.corners[1]),
    margin = (largest(peaks) - peaks[0]) / Math.max(sets.length - 1, 4) || 1;
  const [low, high] = [peaks[0] - margin, largest(peaks) + margin];
  const x = (v) =>
    LEFT + ((WIDTH - 2 * LEFT) * (Math.min(Math.max(v, low), high) / 2 - low / 2)) / (high / 2 - low / 2);
  const y = (degree) => BASE - (BASE - TOP) * degree;
  const tint = (i) => PALETTE[(i + nClasses) % PALETTE.length];
  let free = -Infinity; // labels of the axis must not overlap
  const drawn = sets.map(({ label, corners }, i) => {
    const [left, peak, right] = corners,
      points = [Math.max(left, low), peak, Math.min(right, high)];
    const outline = points.map((v) => `L${x(v)} ${y(membership(corners, v))}`).join("");
    const tick = column.kind === "date" ? dateText(peak).slice(0, 10) : String(Number(peak.toPrecision(4))),
      fits = x(peak) - 3.4 * tick.length > free;
    if (fits) free = x(peak) + 3.4 * tick.length;
    return [
      svg(
        "path",
        { d: `M${x(points[0])} ${BASE}${outline}V${BASE}Z`, style: `--tint: ${tint(i)}` },
        svg("title", {}, `${label}: 1 at ${cellText(column, peak)}`),
      ),
      fits && svg("text", { x: x(peak), y: BASE + 15 }, tick),
    ];
  });
  const marker = !Number.isNaN(value) && [
    svg("line", { x1: x(value), x2: x(value), y1: TOP - 5, y2: BASE }),
    svg(
      "text",
      { x: Math.min(Math.max(x(value), 40), WIDTH - 40), y: TOP - 9, class: "value" },
      shortened(cellText(column, value), 12),
    ),
  ];
  const legend = sets.map(({ label, corners }, i) => {
    const degree = membership(corners, value);
    return [
      html(
        "span",
        { class: "class", style: `--tint: ${tint(i)}` },
        label,
        degree > 0 && html("b", {}, ` ${roughly(degree)}`),
      ),
      " ",
    ];
  });
  const chart = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${BASE + 20}`, role: "img", "aria-label": `The fuzzy sets of ${column.name}` },
    drawn,
    marker,
  );
  return html("figure", {}, html("figcaption", {}, column.name), chart, html("div", {}, legend));
}

function startFuzzy() {
  const byColumn = tested.map((_, j) =>
    decision.sets.filter((set) => set.column === j).sort((a, b) => a.corners[1] - b.corners[1]),
  );
  onChange(["cells"], () =>
    put(
      byId("fuzzy"),
      byColumn.map((sets, j) => sets.length > 0 && partition(j, sets)),
    ),
  );
}
