// The fragment of the URL names the view and all that it shows, as in #graph?variant=2&node=add.

export function href(view, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `#${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`.replace(/%2C|%3A|%2F/g, decodeURIComponent);
}

export function route() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/);
  return { view, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

let [show, onNote] = [() => {}, () => {}];

export function go(fragment) {
  if (location.hash === fragment) show();
  else location.hash = fragment;
}

/** Shows the present view with other parameters. */
export function change(parameters) {
  const now = route();
  go(href(now.view, { ...now.parameters, lacks: null, ...parameters }));
}

/** Records in the URL what the view has come to show, without drawing it again. */
export function note(parameters, view = route().view) {
  const fragment = href(view, { ...route().parameters, ...parameters });
  history.replaceState(null, "", location.href.replace(/#.*/, "") + fragment);
  onNote();
}

/** `render` draws the view that the URL names, and `noted` hears of the other changes to the URL. */
export function start(render, noted = onNote) {
  [show, onNote] = [render, noted];
  addEventListener("hashchange", render);
  // In a notebook's frame, a link to a fragment would load the notebook.
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      go(link.getAttribute("href"));
    }
  });
  render();
}
