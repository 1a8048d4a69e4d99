# Start `python3 server.py` in this folder, then: tapproof run library.yaml
goal: Add the authors of a spreadsheet, and check the sum of their books
platform: web
app_id: ${site}
vars: {site: "http://127.0.0.1:8080"}
setup:
  - http: {method: POST, url: "${site}/authors", body: {name: "Author ${unique()}", books: 5}}
steps:
  - launch_app
  - if:
      when: [text_present: Please log in]
      then:
        - input_text: {target: User, text: "${fake.firstName()}"}
        - tap: Log in
  - repeat:
      each: authors.csv
      as: author
      steps:
        - input_text: {target: Name, text: "${author.name}"}
        - input_text: {target: Books, text: "${author.books}"}
        - tap: Add
        - expect: [text_present: "${author.name} (${author.books})"]
  - http: {url: "${site}/authors", as: authors}
  - script: totals.js
success_criteria:
  - text_present: ${output.books} books in all
  - assert: output.books == 50
teardown:
  - http: {method: DELETE, url: "${site}/authors"}
