// What the driver calls in a document, besides `read` and `scrollAt`.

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

// The focused element. Unless `selectAll` is null, a field has everything selected, or its caret put at the end.
function focus(selectAll) {
  const element = focusedElement();
  if (!element) return null;
  if (frameIds.has(element)) return { frame: frameIds.get(element) };
  const role = roleOf(element);
  const isField = FIELDS.has(role);
  if (isField && selectAll && element.select) element.select();
  else if (isField && selectAll) getSelection().selectAllChildren(element);
  else if (isField && selectAll === false) getSelection().modify('move', 'forward', 'documentboundary');
  return {
    field: isField,
    empty: isField && valueOf(element, role) === '',
    // One box of several, which hands the focus on as it fills.
    short: (element.maxLength > 0 && element.maxLength <= 8) || element.offsetWidth < 90,
  };
}

// Sets a native picker or slider as its pop-up would. Gives null, or {code, message} having changed nothing.
function select(key, wanted) {
  const element = listed.get(key)?.element;
  const refuse = (code, message) => ({ code, message });
  if (!element?.isConnected) return refuse('stale_observation', 'the picker is no longer on the page');
  if (element.matches(':disabled') || element.readOnly) return refuse('element_not_ready', 'the picker is disabled');
  let apply;
  if (element instanceof HTMLSelectElement) {
    const options = [...element.options].filter(option => !option.hidden);
    const fold = text => squeeze(text.normalize()) ?? '';
    const option = options.find(({ label }) => fold(label) === fold(wanted)) ?? options.find(({ value }) => value === wanted);
    const choices = options.slice(0, 30).map(({ label }) => JSON.stringify(label)).join(', ') + (options.length > 30 ? ', ...' : '');
    if (!option) return refuse('element_not_found', `no option is ${JSON.stringify(wanted)}; the options are ${choices}`);
    if (option.matches(':disabled')) return refuse('element_not_ready', `the option ${JSON.stringify(wanted)} is disabled`);
    apply = () => (element.selectedIndex = option.index);
  } else if (element instanceof HTMLInputElement && ['picker', 'slider'].includes(roleOf(element))) {
    const trial = document.createElement('input');
    for (const name of ['type', 'min', 'max', 'step']) if (element.hasAttribute(name)) trial.setAttribute(name, attribute(element, name));
    trial.value = wanted;
    const isKept = element.type === 'range' ? Number(trial.value) === Number(wanted) : trial.value === wanted.toLowerCase() || trial.value === wanted;
    if (!isKept || !trial.validity.valid) {
      const limits = ['min', 'max', 'step'].filter(name => element[name]).map(name => `, ${name} ${element[name]}`).join('');
      return refuse('action_failed', `an input of type ${element.type}${limits} does not take ${JSON.stringify(wanted)}`);
    }
    apply = () => (element.value = wanted);
  } else return refuse('unsupported_action', 'only a native select, slider, date or time input can be set directly');
  element.focus({ preventScroll: true });
  apply();
  element.dispatchEvent(new Event('input', { bubbles: true, composed: true }));
  element.dispatchEvent(new Event('change', { bubbles: true }));
  return null;
}

listen([document]);

globalThis.tapproof = {
  aim, focus, select, scrollAt, nextFrame,
  // `stringify` escapes only the surrogates that have no partner, which the driver could not parse.
  read: (...options) => JSON.stringify(atOneMoment(() => read(...options))).replace(/\\(?:\\|ud[89a-f]..)/g, found => (found === '\\\\' ? found : '\ufffd')),
  lastBody: () => lastBody,
  flush: () => null,
  answered: name => void dispatchEvent(new CustomEvent('tapproof:answered', { detail: name })),
  adoptRoot: root => void closedRoots.set(root.host, root),
  adoptFrame: (element, id) => void frameIds.set(element, id),
};
