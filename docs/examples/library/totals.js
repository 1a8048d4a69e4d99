// `authors` is the answer of the plan's last request.
output.books = authors.json.reduce((sum, author) => sum + author.books, 0);
console.log(`the server has ${authors.json.length} authors`);
