// Aiming a touch, and the list of what the driver calls in a document.

// What lies at a point of the screen, and whether a touch there still reaches the item that `key` named.
function aim(view, point, key) {
  view ??= topView();
  const spot = toClient(view, point);
  const hit = hitAt(spot);
  aimed = { hit, spot, slack: 24 / view.scale };
  const item = listed.get(key);
  const isSame = item?.element.isConnected && item.textNode?.isConnected !== false && item.name === nameNow(item);
  const isLoose = item && !CONTROLS.has(item.fields.role) && String(Object.values(item.fields.touch ?? {})) === String([point.x, point.y]);
  return {
    scale: view.scale,
    frame: hit && frameIds.has(hit) ? { id: frameIds.get(hit), view: frameView(view, hit) } : undefined,
    reaches: Boolean(isSame && reaches(item, spot, isLoose || !(item.fields.clickable || item.fields.text))),
    field: hit !== null && FIELDS.has(roleOf(hit)),
    zooms: closest(hit, element => !/auto|manipulation|pinch-zoom/.test(getComputedStyle(element).touchAction)) === null,
    draggable: closest(hit, element => attribute(element, 'draggable') === 'true') !== null,
  };
}

listen([document]);

globalThis.tapproof = {
  aim, focus, select, position, scrollAt, scrollIntoView, scrollThrough, scrollWindow, nextFrame,
  // `stringify` escapes only the surrogates that have no partner, which the driver could not parse.
  read: (...options) => JSON.stringify(atOneMoment(() => read(...options))).replace(/\\(?:\\|ud[89a-f]..)/g, found => (found === '\\\\' ? found : '\ufffd')),
  lastBody: () => lastBody,
  flush: () => null,
  answered: name => void dispatchEvent(new CustomEvent('tapproof:answered', { detail: name })),
  adoptRoot: root => void closedRoots.set(root.host, root),
  adoptFrame: (element, id) => void frameIds.set(element, id),
};
