for (const head of document.querySelectorAll("th")) {
  head.addEventListener("click", () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.parentNode.cells) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = head.closest("table").tBodies[0];
    const cell = (row) => row.cells[head.cellIndex];
    const value = (row) => Number(cell(row).dataset.value.replace("inf", "Infinity"));
    // Cells without a ranked number come last, whichever the direction.
    body.append(...[...body.rows].sort((a, b) =>
      isNaN(value(a)) - isNaN(value(b)) ||
      sign * (value(a) - value(b) || cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true }))));
  });
}

for (const slider of document.querySelectorAll(".zoom input")) {
  const viewer = slider.closest(".viewer");
  const origin = { x: 0.5, y: 0.5 };
  const show = () => {
    viewer.classList.toggle("zoomed", slider.value > 1);
    viewer.style.setProperty("--zoom", slider.value);
    for (const axis of ["x", "y"]) {
      origin[axis] = Math.min(Math.max(origin[axis], 0), 1);
      viewer.style.setProperty(`--${axis}`, `${100 * origin[axis]}%`);
    }
  };
  slider.addEventListener("input", show);
  for (const pane of viewer.querySelectorAll(".pane")) {
    pane.addEventListener("click", (event) => {
      if (slider.value > 1) return;
      origin.x = event.offsetX / pane.clientWidth;
      origin.y = event.offsetY / pane.clientHeight;
      slider.value = 4;
      show();
    });
    pane.addEventListener("pointermove", (event) => {
      if (!event.buttons || slider.value <= 1) return;
      origin.x -= event.movementX / pane.clientWidth / (slider.value - 1);
      origin.y -= event.movementY / pane.clientHeight / (slider.value - 1);
      show();
    });
  }
}
