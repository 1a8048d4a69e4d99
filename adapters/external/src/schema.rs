//! The protocol described for those who write adapters, drawn from the types that speak it.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{
    PROTOCOL_VERSION,
    message::{
        ActParams, ActResult, InitializeParams, InitializeResult, LogsParams, LogsResult, Observation, ObserveParams,
        Refusal,
    },
    process::READY,
};

/// The methods that tapproof calls, each naming the JSON Schemas of its parameters and its result.
pub fn schema() -> Value {
    let method = |name: &str, params: &str, result: &str| json!({ "name": name, "params": params, "result": result });
    json!({
        "protocol_version": PROTOCOL_VERSION,
        "jsonrpc": "2.0",
        "encoding": "one UTF-8 JSON object a line, over loopback TCP, one request at a time",
        "handshake": format!("the adapter prints `{READY} port=N token=T`; the first request is `initialize`"),
        "methods": [
            method("initialize", "initialize_params", "initialize_result"),
            method("observe", "observe_params", "observation"),
            method("act", "act_params", "act_result"),
            method("logs", "logs_params", "logs_result"),
            method("shutdown", "any_object", "any_object"),
        ],
        "schemas": {
            "initialize_params": sent::<InitializeParams>(),
            "initialize_result": read::<InitializeResult>(),
            "observe_params": sent::<ObserveParams>(),
            "observation": read::<Observation>(),
            "act_params": sent::<ActParams>(),
            "act_result": read::<ActResult>(),
            "logs_params": sent::<LogsParams>(),
            "logs_result": read::<LogsResult>(),
            "any_object": { "type": "object" },
            "error": read::<Refusal>(),
        },
    })
}

fn sent<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>().into()
}

fn read<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<T>().into()
}
