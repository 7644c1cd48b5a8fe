// Keeps the reader's place in each entry of the browser's history, so that Back and a reload return to it.

/** `placeNow()` gives what to keep, or null while a view is being built. `route(place)` shows the address. */
function placeKeeper(placeNow, route) {
  let timer = null;
  let newAddress; // for the present entry, once it is saved

  function forget() {
    clearTimeout(timer);
    [timer, newAddress] = [null, undefined];
  }

  function save() {
    const place = placeNow();
    if (place) history.replaceState(place, "", newAddress);
    forget();
  }

  /** Browsers ration changes of the history, and a key that is held down would use them up. */
  function saveSoon(address) {
    newAddress = address ?? newAddress;
    timer ??= setTimeout(save, 400);
  }

  /** Starts a new entry, unless the reader is there already. `show` brings it into sight. */
  function go(address, show = route) {
    const before = placeNow();
    save();
    const isThere = new URL(address, location.href).hash === location.hash;
    // The same address may be reached from far up the page, and Back should lead there.
    if (!isThere || before?.isAboveCode) history.pushState(null, "", address);
    show();
  }

  history.scrollRestoration = "manual";
  addEventListener("scroll", () => saveSoon(), { capture: true });
  addEventListener("popstate", () => {
    forget();
    route(history.state);
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  return { go, saveSoon };
}
