// A click may move the page, as when the labels' bar closes. The second half of a double click or tap must not then
// land on whatever has come under the finger, such as the next post's Clean. Nor may it press a button again, such as Undo.
const MAX_PAUSE = 500; // milliseconds
const MAX_DISTANCE = 40; // pixels
let lastClick = null;

const controlOf = (event) => event.target.closest("button, select, summary, a");
const isFromPointer = (event) => event.detail > 0;

function isStray(event) {
  if (!lastClick || !isFromPointer(event)) return false;
  const distance = Math.hypot(event.clientX - lastClick.x, event.clientY - lastClick.y);
  const isSecondHalf = event.timeStamp - lastClick.time < MAX_PAUSE && distance < MAX_DISTANCE;
  const control = controlOf(event);
  return isSecondHalf && (control !== lastClick.control || control instanceof HTMLButtonElement);
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

export function ignoreStrayTaps() {
  let beganStray = false;
  const onMouseDown = (event) => {
    beganStray = isStray(event);
    if (beganStray) swallow(event); // or the focus would move to another post
  };
  const onClick = (event) => {
    if (!isFromPointer(event)) return;
    if (beganStray) swallow(event);
    else lastClick = { x: event.clientX, y: event.clientY, time: event.timeStamp, control: controlOf(event) };
  };
  addEventListener("mousedown", onMouseDown, { capture: true });
  addEventListener("click", onClick, { capture: true });
}
