//! The `aws` CLI, which brings the operator's own credentials, profile and endpoints.

use std::{io::Write, path::PathBuf, time::Duration};

use serde_json::Value;
use tapproof_os::child;
use tapproof_types::error::{Code, Error};

pub(super) struct Aws {
    program: PathBuf,
    pub region: String,
}

impl Aws {
    /// With no region given, it is the one that the CLI would use.
    pub(super) async fn find(region: Option<String>) -> Result<Self, Error> {
        let missing = || bad("the `aws` command was not found").hint("install the AWS CLI, and run `aws configure`");
        let program = child::find_program(["aws"]).ok_or_else(missing)?;
        let of_variables = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().filter_map(|name| std::env::var(name).ok());
        let region = match region.into_iter().chain(of_variables).find(|region| !region.is_empty()) {
            Some(region) => region,
            None => {
                let mut command = child::command(&program);
                command.args(["configure", "get", "region"]);
                let output = child::run(command, DEADLINE).await.map_err(|error| refused(error.to_string()))?;
                String::from_utf8_lossy(&output.stdout).trim().to_owned()
            }
        };
        if region.is_empty() {
            return Err(bad("no AWS region is set").hint("pass --region, or set AWS_REGION"));
        }
        Ok(Self { program, region })
    }

    /// One API call. Its input goes through a private file, since it may hold a key.
    pub(super) async fn call(&self, service: &str, operation: &str, input: Value) -> Result<Value, Error> {
        let failed = |why: String| refused(format!("`aws {service} {operation}` failed: {why}"));
        let mut file = tempfile::NamedTempFile::new().map_err(|error| failed(error.to_string()))?;
        file.write_all(input.to_string().as_bytes()).map_err(|error| failed(error.to_string()))?;
        let mut command = child::command(&self.program);
        command.args([service, operation, "--output=json", &format!("--region={}", self.region), "--cli-input-json"]);
        command.arg(format!("file://{}", file.path().display())).env("AWS_PAGER", "").env("AWS_CLI_AUTO_PROMPT", "off");
        let output = child::run(command, DEADLINE).await.map_err(|error| failed(error.to_string()))?;
        match output.stdout.trim_ascii() {
            _ if !output.status.success() => Err(failed(output.stderr)),
            [] => Ok(Value::Null),
            reply => serde_json::from_slice(reply).map_err(|error| failed(format!("its output is not JSON: {error}"))),
        }
    }
}

pub(super) fn bad(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}

pub(super) fn refused(message: impl Into<String>) -> Error {
    Error::new(Code::ActionFailed, message)
}

const DEADLINE: Duration = Duration::from_secs(180);
