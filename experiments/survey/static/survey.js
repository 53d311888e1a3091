// Conveniences only: every page works without them, and the server checks each answer.

const DOUBLE_CLICK_MS = 800;
const DOUBLE_CLICK_PIXELS = 10;

// A page with errors is the reply to a form. As a plain address, Back and reload do not offer to send it again.
history.replaceState(null, "", location.href.replace("&stale=1", ""));

// A page that the back button brings out of the browser's memory may have been answered already.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The second half of a double click on Continue may land on the next page. This runs before that is drawn.
for (const type of ["mousedown", "click"]) {
  addEventListener(type, ignoreSecondClick, true);
}

addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector("form:has([name=page])");
  if (!form) return;
  keepDraft(form);
  form.querySelectorAll(".points").forEach(countPoints);
  form.querySelectorAll(".grid").forEach(steerByKeys);
});

function ignoreSecondClick(event) {
  if (!event.detail) return; // The keyboard made this click.
  const last = JSON.parse(sessionStorage.getItem("click"));
  const isNear = last && Math.hypot(event.clientX - last.x, event.clientY - last.y) < DOUBLE_CLICK_PIXELS;
  if (isNear && last.page !== performance.timeOrigin && Date.now() - last.time < DOUBLE_CLICK_MS) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.type === "click") {
    const click = { x: event.clientX, y: event.clientY, time: Date.now(), page: performance.timeOrigin };
    sessionStorage.setItem("click", JSON.stringify(event.target.closest("button") && click));
  }
}

// What is filled in stays in the tab until its page is answered, through reloads and a server that is down.
function keepDraft(form) {
  const fields = [...form.querySelectorAll("[name]:not([type=hidden])")];
  const property = (field) => (["radio", "checkbox"].includes(field.type) ? "checked" : "value");
  const page = `${form.action} ${form.elements.page.value}`;
  const draft = JSON.parse(sessionStorage.getItem("draft"));
  if (draft?.page === page) fields.forEach((field, index) => (field[property(field)] = draft.values[index]));
  form.addEventListener("input", () => {
    const values = fields.map((field) => field[property(field)]);
    sessionStorage.setItem("draft", JSON.stringify({ page, values }));
  });
}

// The boxes are plain text, with buttons: a slider or a number box changes when the page is scrolled over it.
function countPoints(field) {
  const numbers = [...field.querySelectorAll("input")];
  field.addEventListener("click", ({ target }) => {
    if (target.type !== "button") return;
    const number = target.parentElement.querySelector("input");
    number.value = Math.min(100, Math.max(0, (parseInt(number.value) || 0) + Number(target.value)));
    number.dispatchEvent(new Event("input", { bubbles: true }));
  });
  const update = () => {
    const left = numbers.reduce((rest, number) => rest - Number(number.value), 100);
    const areWhole = numbers.every((number) => /^[0-9]{0,3}$/.test(number.value.trim()));
    const count = left > 0 ? `${left} points left` : left < 0 ? `${-left} points too many` : "All 100 points given";
    const text = areWhole ? count : "Use whole numbers from 0 to 100";
    field.querySelector("output").value = text;
    numbers[0].setCustomValidity(left || !areWhole ? `Please give exactly 100 points. ${text}.` : "");
  };
  field.addEventListener("input", update);
  update();
}

function steerByKeys(grid) {
  const cells = [...grid.querySelectorAll("input")];
  const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -5, ArrowDown: 5 };
  // The grid is one stop for the Tab key.
  const rest = (here) => cells.forEach((cell) => (cell.tabIndex = cell === here ? 0 : -1));
  grid.addEventListener("focusin", (event) => rest(event.target));
  grid.addEventListener("keydown", (event) => {
    if (event.key === "Enter") event.target.click();
    else if (event.key in moves) cells[cells.indexOf(event.target) + moves[event.key]]?.focus();
    else return;
    event.preventDefault();
  });
  rest(cells[0]);
}
