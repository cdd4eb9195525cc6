// What the calculators share.

/**
 * Run the form of Python's `Calculator(name, data)`, now and at every change.
 *
 * `answer(fields, data)` returns an object, and each of its values goes to the element whose `data-answer` is
 * that key: text, {header, rows} for a table, or a function that is given the element. What it leaves out is
 * emptied. The message of a RangeError is shown as the answer `remark`. `start(fields, data)` fills in an example.
 */
function calculator(name, answer, start) {
  const form = document.getElementById(name);
  const data = JSON.parse(form.querySelector("script").textContent);

  function show() {
    let answers;
    try {
      answers = answer(form.elements, data);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      answers = { remark: error.message };
    }
    for (const element of form.querySelectorAll("[data-answer]")) {
      const value = answers[element.dataset.answer];
      if (element.tagName === "TABLE") {
        element.closest(".rows").hidden = !value;
        fillTable(element, value ?? { rows: [] });
        continue;
      }
      element.removeAttribute("style");
      if (typeof value === "function") value(element);
      else element.textContent = value ?? (element.tagName === "B" ? "–" : "");
    }
  }

  start?.(form.elements, data);
  form.addEventListener("input", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
}

/** Linear between the rising `xs`, and level beyond them. */
function interpolate(x, xs, ys) {
  const right = xs.findIndex((each) => each >= x);
  if (right <= 0) return ys.at(right);
  return ys[right] - ((ys[right] - ys[right - 1]) * (xs[right] - x)) / (xs[right] - xs[right - 1]);
}

/** The inverse of Python's `packed`. */
function unpack(secondDifferences) {
  let [slope, value] = [0, 0];
  return secondDifferences.map((each) => (value += slope += each));
}

/** The inverse of Python's `floats`. */
const floats = (base64) => new Float32Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
