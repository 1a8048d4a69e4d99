// The element tree of one frame, linked both ways to its picture, with a selector for whatever is picked.

const TREE_ROWS = 1500;

function elementsPanel(frame, picked, { memory, onPick }) {
  const { elements, selectors, hierarchy_truncated: truncated } = frame.screen;
  const depths = [];
  for (const element of elements) depths.push(element.parent == null ? 0 : depths[element.parent] + 1);
  const inspector = h('div.inspector');
  const tree = h('div.tree', { role: 'tree', tabindex: 0, 'aria-label': 'Elements', onpointerleave: () => frame.highlight('hover') });
  const search = h('input', { type: 'search', value: memory.search, placeholder: 'Find by text, id or role', 'aria-label': 'Find elements', oninput: list });
  let rows = new Map();

  function list() {
    memory.search = search.value;
    const wanted = search.value.toLowerCase();
    const matches = (element) => [element.role, element.identifier, element.text, element.label, element.value, element.hint]
      .some((text) => text?.toLowerCase().includes(wanted));
    const found = [...elements.keys()].filter((index) => matches(elements[index]));
    const start = found.length > TREE_ROWS ? Math.max(found.indexOf(picked) - TREE_ROWS / 2, 0) : 0;
    rows = new Map(found.slice(start, start + TREE_ROWS).map((index) => [index, row(index, wanted ? 0 : depths[index])]));
    fill(tree, [...rows.values()], !found.length && note('No element matches.'),
      found.length > rows.size && note(`${found.length - rows.size} more; search to find them.`));
  }

  function row(index, depth) {
    const element = elements[index];
    return h(`div.node${element.visibility ? '.unseen' : ''}`, {
      id: `element-${index}`, role: 'treeitem', 'aria-level': depth + 1, 'aria-selected': index === picked,
      vars: { depth: Math.min(depth, 14) },
      onclick: () => pick(index),
      onpointerenter: () => frame.highlight('hover', index),
    }, h('span.role', null, element.role), nameOf(element) && quoted(nameOf(element).slice(0, 200)),
    element.identifier && h('span.id', null, `#${element.identifier}`));
  }

  function pick(index) {
    rows.get(picked)?.setAttribute('aria-selected', false);
    picked = elements[index] ? index : undefined;
    frame.highlight('picked', picked);
    onPick(picked);
    fill(inspector, picked === undefined ? note('Pick an element here or on the picture to get its selector.') : describe(picked));
    if (!rows.has(picked)) return;
    rows.get(picked).setAttribute('aria-selected', true);
    tree.setAttribute('aria-activedescendant', `element-${picked}`);
    requestAnimationFrame(() => rows.has(picked) && reveal(tree, rows.get(picked)));
  }

  function describe(index) {
    const element = elements[index];
    const { x, y, width, height } = element.bounds;
    const states = [
      element.visibility && words(element.visibility), element.enabled === false && 'disabled',
      element.checked != null && (element.checked ? 'checked' : 'unchecked'), element.text_source && `text from ${element.text_source}`,
      ...['clickable', 'focused', 'selected', 'masked', 'shielded'].filter((state) => element[state]),
    ];
    return [
      h('div.selector', null, h('code', null, selectors[index]), copyButton(selectors[index], 'Copy the selector')),
      facts([...['role', 'identifier', 'text', 'label', 'value', 'hint'].map((key) => [key, element[key] && quoted(element[key])]),
        ['bounds', `${width} × ${height} at ${x}, ${y}`], ['state', states.filter(Boolean).join(', ')]]),
    ];
  }

  tree.addEventListener('keydown', (event) => {
    const order = [...rows.keys()];
    const to = moved(event, order.indexOf(picked), order.length, ['ArrowUp', 'ArrowDown']);
    if (to !== undefined) pick(order[to]);
  });
  list();
  pick(picked);
  return h('div.elements', null, search, truncated && note('This tree was cut short.'), tree, inspector);
}
