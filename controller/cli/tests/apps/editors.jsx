import { basicSetup, EditorView } from 'codemirror';
import IMask from 'imask';
import Quill from 'quill';
import 'quill/dist/quill.snow.css';
import { createRoot } from 'react-dom/client';
import Select from 'react-select';

const find = id => document.getElementById(id);
const say = text => (find('out').textContent = text);

find('root').innerHTML = `<div style="font: 16px/1.8 sans-serif; padding: 8px"><h3 id=out>New post</h3>
  <div>Body</div><div id=body style="height: 110px"></div><button id=publish>Publish</button>
  <div>Query</div><div id=query></div><button id=run>Run</button>
  <div><label>Phone: <input id=phone></label> <button id=call>Call</button></div>
  <div><label>Publish on: <input id=day type=date></label> <label>at <input id=hour type=time></label> <button id=plan>Schedule</button></div>
  <label for=topic>Topic</label><div id=topics></div></div>`;
const body = new Quill('#body', { theme: 'snow', placeholder: 'Tell your story' });
const query = new EditorView({ doc: 'select * from orders', extensions: [basicSetup], parent: find('query') });
IMask(find('phone'), { mask: '(000) 000-0000', lazy: false });
find('publish').onclick = () => say(`Published ${body.getSemanticHTML().replaceAll('&nbsp;', ' ')}`);
find('run').onclick = () => say(`Ran ${query.state.doc}`);
find('call').onclick = () => say(`Calling ${find('phone').value}`);
find('plan').onclick = () => say(`Due ${find('day').value} ${find('hour').value}`);
const topics = ['Travel', 'Food', 'Music', 'Science'].map(label => ({ label, value: label }));
createRoot(find('topics')).render(<Select inputId="topic" options={topics} onChange={({ label }) => say(`Filed under ${label}`)} />);
