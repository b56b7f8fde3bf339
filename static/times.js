// Times arrive in UTC. They are shown in the reader's zone, or as an age that keeps counting by the server's clock.
const skew = Date.parse(document.body.dataset.now) - Date.now() || 0;
const inZone = (timeStyle) => new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle }).format;
const styles = { local: inZone("medium"), minute: inZone("short"), relative };

export function showTimes(root = document) {
  for (const element of root.querySelectorAll("time[data-show]")) {
    const text = styles[element.dataset.show](new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text;
  }
}

function relative(moment) {
  const seconds = Math.floor((Date.now() + skew - moment) / 1000);
  return seconds < -5 ? `in ${span(-seconds)}` : `${span(Math.max(0, seconds))} ago`;
}

function span(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return minutes ? `${minutes}m` : `${seconds}s`;
}
