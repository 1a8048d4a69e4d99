goal: program
setup:
  - http: {url: "https://a.example/${secret.KEY}", method: PUT, headers: {A: b}, body: {a: [1]}, status: 201, as: seeded}
  - set: {count: 0, values: [a, "${count + 1}"]}
steps:
  - if: {when: [{text_present: A}, {assert: "count > 0"}], then: [{tap: A}], else: [{tap: B}], timeout_ms: 9}
  - repeat: {times: "${count}", while: [{element_present: A}], as: round, steps: [{tap: "${round}"}]}
  - repeat: {each: [{a: 1}], as: item, steps: [{assert: item.a == 1}]}
  - retry: {times: 2, steps: [{script: {code: "output.a = `${count}`"}}]}
success_criteria:
  - element_count: {selector: A, count: "${output.a}"}
  - assert: seeded.ok
teardown:
  - http: https://a.example/
