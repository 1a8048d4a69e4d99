// Every page of the shop has a twin with one fault, at ?mode=broken.
const mode = new URLSearchParams(location.search).get('mode');
const broken = mode === 'broken';
const $ = id => document.getElementById(id);
