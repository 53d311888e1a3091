// Conveniences only: every page works without them, and the server checks each answer.

for (const field of document.querySelectorAll(".points")) {
  const numbers = [...field.querySelectorAll("[type=number]")];
  const update = (event) => {
    if (event?.target.type === "range") event.target.nextElementSibling.value = event.target.value;
    for (const number of numbers) number.previousElementSibling.value = Number(number.value);
    const left = numbers.reduce((rest, number) => rest - Number(number.value), 100);
    const text = left > 0 ? `${left} points left` : left < 0 ? `${-left} points too many` : "All 100 points given";
    field.querySelector("output").value = text;
    numbers[0].setCustomValidity(left ? `Please give exactly 100 points: ${text}.` : "");
  };
  field.addEventListener("input", update);
  update();
}

for (const grid of document.querySelectorAll(".grid")) {
  const cells = [...grid.querySelectorAll("input")];
  const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -5, ArrowDown: 5 };
  // The grid is one stop for the Tab key.
  const rest = (here) => cells.forEach((cell) => (cell.tabIndex = cell === here ? 0 : -1));
  grid.addEventListener("focusin", (event) => rest(event.target));
  grid.addEventListener("keydown", (event) => {
    if (!(event.key in moves)) return;
    event.preventDefault();
    cells[cells.indexOf(event.target) + moves[event.key]]?.focus();
  });
  rest(cells[0]);
}

// A page that the back button brings out of the browser's memory has been answered already.
addEventListener("pageshow", (event) => event.persisted && location.reload());
