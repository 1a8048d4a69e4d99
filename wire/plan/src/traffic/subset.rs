//! `request_body`: whether a request's JSON has a given part. The proxy and the judge match with the same code.

use serde_json::Value;

/// Each key of a map in `part` must be there, and each item of a list must fit some item. A list of requests in one
/// body, as GraphQL batches them, has what any of them has.
pub fn has(body: &Value, part: &Value) -> bool {
    fits(body, part)
        || (part.is_object() && body.as_array().is_some_and(|batch| batch.iter().any(|one| fits(one, part))))
}

fn fits(value: &Value, part: &Value) -> bool {
    match (value, part) {
        (Value::Object(map), Value::Object(wanted)) => {
            wanted.iter().all(|(key, part)| map.get(key).is_some_and(|value| fits(value, part)))
        }
        (Value::Array(items), Value::Array(wanted)) => {
            wanted.iter().all(|part| items.iter().any(|item| fits(item, part)))
        }
        (Value::Number(number), Value::Number(wanted)) if number.is_f64() || wanted.is_f64() => {
            number.as_f64() == wanted.as_f64()
        }
        // What a running task fills in is always text.
        (Value::Number(number), Value::String(wanted)) => number.to_string() == *wanted,
        _ => value == part,
    }
}

/// What must be kept of a body to tell whether it has these parts, whatever their values are.
pub fn named_part(body: &Value, parts: &[&Value]) -> Value {
    match body {
        Value::Object(map) => {
            let field = |(key, value): (&String, &Value)| {
                let inner: Vec<&Value> = parts.iter().filter_map(|part| part.get(key)).collect();
                (!inner.is_empty()).then(|| (key.clone(), named_part(value, &inner)))
            };
            map.iter().filter_map(field).collect()
        }
        Value::Array(items) => {
            let inner =
                parts.iter().flat_map(|&part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
            let inner: Vec<&Value> = inner.collect();
            items.iter().filter(|_| !inner.is_empty()).map(|item| named_part(item, &inner)).collect()
        }
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_part_is_found_at_any_depth_and_in_a_batch_and_its_record_says_the_same() {
        let body = json!({"op": "Pay", "card": "4111", "vars": {"sum": 12, "items": [{"id": 1, "n": 2}, {"id": 5}]}});
        for (part, is_there) in [
            (json!({"op": "Pay"}), true),
            (json!({"op": "Pa"}), false),
            (json!({"vars": {"sum": 12.0, "items": [{"id": "5"}]}}), true),
            (json!({"vars": {"items": [{"id": 5, "n": 2}]}}), false),
            (json!({"sum": 12}), false),
            (json!({"vars": null}), false),
        ] {
            for body in [body.clone(), json!([{"op": "Look"}, body])] {
                let kept = named_part(&body, &[&part]);
                assert_eq!((has(&body, &part), has(&kept, &part)), (is_there, is_there), "{part}");
                assert!(!kept.to_string().contains("4111"));
            }
        }
    }
}
