// The source of a saved report: the JSON that is embedded in the page.
{
  const read = (id) => {
    const value = JSON.parse(document.getElementById(id)?.textContent ?? '{"absent": "This is not in the report."}');
    if (value.absent) throw new Error(value.absent);
    return value;
  };
  const evidence = async (_taskId, id) => read(`evidence-${id}`);
  tapproof.mount(document.getElementById('viewer'), {
    suite: async () => read('suite'),
    task: async (taskId) => read(`task-${taskId}`),
    screen: evidence,
    text: evidence,
    url: evidence,
  });
}
