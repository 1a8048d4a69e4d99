// The source of a saved report: the JSON that is embedded in the page.
{
  const parsed = new Promise((resolve) => addEventListener('DOMContentLoaded', resolve));
  const inflate = (base64) => {
    const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate-raw'))).json();
  };
  const read = async (id) => {
    // An element is whole once another follows it.
    if (!document.getElementById(id)?.nextElementSibling) await parsed;
    let value = JSON.parse(document.getElementById(id)?.textContent ?? '{"absent": "This is not in the report."}');
    if (value.deflated) value = await inflate(value.deflated);
    if (value.absent) throw new Error(value.absent);
    return value;
  };
  const evidence = async (_taskId, id) => read(`evidence-${id}`);
  mount(document.getElementById('viewer'), {
    suite: async () => read('suite'),
    task: async (taskId) => read(`task-${taskId}`),
    screen: evidence,
    text: evidence,
    url: evidence,
  });
}
