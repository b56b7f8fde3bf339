// The websocket that brings each new rendering of this page, and says so when it is lost.
const SILENCE_MS = 10_000;
const SIGNED_OUT = 4401;
const RELOAD = 4409;

export function follow(onUpdate, attempt = 0) {
  const page = encodeURIComponent(location.pathname + location.search);
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/live/?page=${page}`);
  let watchdog;

  const lost = ({ code } = {}) => {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    showConnected(false);
    if (code === SIGNED_OUT || (code === RELOAD && !document.querySelector(":popover-open"))) {
      setTimeout(() => location.reload(), 1000);
    } else {
      setTimeout(() => follow(onUpdate, attempt + 1), Math.min(8000, 250 * 2 ** attempt) * (1 + Math.random()));
    }
  };
  const expectMessage = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(lost, SILENCE_MS);
  };

  socket.onclose = lost;
  socket.onmessage = ({ data }) => {
    expectMessage();
    if (!data) return;
    attempt = 0;
    showConnected(true);
    onUpdate(data);
  };
  expectMessage();
}

function showConnected(connected) {
  document.getElementById("link-state").hidden = !connected;
  document.getElementById("link-lost").hidden = connected;
}
