//! An OmniParser server on EC2, as one CloudFormation stack. The stack is the only record of it, so any machine with
//! the account's credentials finds it again. Nothing here connects to the server, or asks the operator anything.

mod aws;
mod order;

use std::time::Duration;

use data_encoding::BASE64;
use serde::Serialize;
use serde_json::{Value, json};
use tapproof_types::{error::Error, ids::Digest};
use tokio::time::{Instant, sleep};

use self::aws::{Aws, bad, refused};
pub use self::order::{ADDRESS_SERVICE, Allowed, DEFAULT_IMAGE, Idle, Machine, Order};

/// The place of one stack, whether or not it is there.
pub struct Cloud {
    aws: Aws,
    name: String,
}

/// A stack that is there. What it does not have yet is empty.
#[derive(Debug, Serialize)]
pub struct Deployment {
    pub stack_status: String,
    pub instance_id: String,
    /// `running`, `stopped` and so on.
    pub instance_state: String,
    pub instance_type: String,
    pub allowed: String,
    pub idle_minutes: u64,
    pub url: String,
    pub fingerprint: String,
    #[serde(skip)]
    stack: Value,
}

impl Cloud {
    pub async fn at(name: &str, region: Option<String>) -> Result<Self, Error> {
        Ok(Self { aws: Aws::find(region).await?, name: name.to_owned() })
    }

    pub fn region(&self) -> &str {
        &self.aws.region
    }

    /// A stack of that name which tapproof did not make is an error, so that it is never changed or removed.
    pub async fn find(&self) -> Result<Option<Deployment>, Error> {
        let Some(stack) = self.describe(&self.name).await? else { return Ok(None) };
        if entry(&stack["Tags"], "", TAG.0) != TAG.1 {
            let message = format!("the stack {} in {} was not made by tapproof", self.name, self.region());
            return Err(bad(message).hint("choose another --name"));
        }
        let output = |key| entry(&stack["Outputs"], "Output", key);
        let parameter = |key| entry(&stack["Parameters"], "Parameter", key);
        let (instance_id, mut instance_state) = (output("InstanceId"), String::new());
        if !instance_id.is_empty() {
            let filter = json!({ "Filters": [{ "Name": "instance-id", "Values": [instance_id] }] });
            let listed = self.aws.call("ec2", "describe-instances", filter).await?;
            instance_state =
                listed["Reservations"][0]["Instances"][0]["State"]["Name"].as_str().unwrap_or(GONE).to_owned();
        }
        Ok(Some(Deployment {
            stack_status: text(&stack["StackStatus"]),
            instance_id,
            instance_state,
            instance_type: parameter("InstanceType"),
            allowed: parameter("Allowed"),
            idle_minutes: parameter("IdleMinutes").parse().unwrap_or(0),
            url: output("Url"),
            fingerprint: output("Fingerprint"),
            stack,
        }))
    }

    /// Returns once the instance runs, which is before its server answers. If this fails or is interrupted,
    /// CloudFormation still either finishes the stack or removes what it had made.
    pub async fn create(&self, order: &Order) -> Result<(), Error> {
        let image = match &order.image {
            id if id.starts_with("ami-") => id.clone(),
            name => text(&self.aws.call("ssm", "get-parameter", json!({ "Name": name })).await?["Parameter"]["Value"]),
        };
        let identity = rcgen::generate_simple_self_signed(["omniparser.invalid".to_owned()]);
        let identity = identity.map_err(|error| refused(format!("no certificate could be made: {error}")))?;
        let parameters = [
            ("Image", image),
            ("InstanceType", order.machine.name.to_owned()),
            ("Allowed", order.allowed.to_string()),
            ("IdleMinutes", order.idle.minutes.to_string()),
            ("QuietPeriods", ((order.idle.minutes + BACKSTOP_MINUTES) / 5).to_string()),
            ("Certificate", BASE64.encode(identity.cert.pem().as_bytes())),
            ("Key", BASE64.encode(identity.signing_key.serialize_pem().as_bytes())),
            ("Fingerprint", Digest::of(identity.cert.der()).to_string()),
        ];
        let input = json!({
            "StackName": self.name,
            "TemplateBody": TEMPLATE,
            "Parameters": parameters.map(|(key, value)| json!({ "ParameterKey": key, "ParameterValue": value })),
            "Tags": [{ "Key": TAG.0, "Value": TAG.1 }],
        });
        let created = self.aws.call(STACKS, "create-stack", input).await?;
        self.await_status(&created["StackId"], "CREATE_COMPLETE").await
    }

    /// Admits another address in place of the last one, and changes nothing else.
    pub async fn admit(&self, deployment: &Deployment, allowed: Allowed) -> Result<(), Error> {
        let parameter = |old: &Value| match &old["ParameterKey"] {
            key if key == "Allowed" => json!({ "ParameterKey": key, "ParameterValue": allowed.to_string() }),
            key => json!({ "ParameterKey": key, "UsePreviousValue": true }),
        };
        let parameters: Vec<Value> = items(&deployment.stack["Parameters"]).map(parameter).collect();
        let input = json!({ "StackName": self.name, "UsePreviousTemplate": true, "Parameters": parameters });
        self.aws.call(STACKS, "update-stack", input).await?;
        self.await_status(&deployment.stack["StackId"], "UPDATE_COMPLETE").await
    }

    pub async fn wake(&self, deployment: &Deployment) -> Result<(), Error> {
        self.aws.call("ec2", "start-instances", json!({ "InstanceIds": [deployment.instance_id] })).await.map(drop)
    }

    /// Returns once everything in the stack is gone.
    pub async fn remove(&self, deployment: &Deployment) -> Result<(), Error> {
        let id = &deployment.stack["StackId"];
        self.aws.call(STACKS, "delete-stack", json!({ "StackName": id })).await?;
        self.await_status(id, REMOVED).await
    }

    async fn describe(&self, stack: &str) -> Result<Option<Value>, Error> {
        match self.aws.call(STACKS, "describe-stacks", json!({ "StackName": stack })).await {
            Ok(mut listed) => Ok(listed.pointer_mut("/Stacks/0").map(Value::take)),
            Err(error) if error.message.contains("(ValidationError)") && error.message.contains("does not exist") => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn await_status(&self, id: &Value, wanted: &str) -> Result<(), Error> {
        let deadline = Instant::now() + LONGEST_CHANGE;
        let status = loop {
            let status =
                self.describe(&text(id)).await?.map_or(REMOVED.to_owned(), |stack| text(&stack["StackStatus"]));
            if !status.ends_with("_IN_PROGRESS") || Instant::now() >= deadline {
                break status;
            }
            sleep(POLL).await;
        };
        if status == wanted {
            return Ok(());
        }
        // Newest first; the failures after the first are only its consequences.
        let events =
            self.aws.call(STACKS, "describe-stack-events", json!({ "StackName": id })).await.unwrap_or_default();
        let failure = wanted.replace("COMPLETE", "FAILED");
        let cause = items(&events["StackEvents"]).rfind(|event| event["ResourceStatus"] == failure);
        let cause = cause.map(|event| format!(": {}", text(&event["ResourceStatusReason"]))).unwrap_or_default();
        Err(refused(format!("the stack {} is {status}{cause}", self.name))
            .hint("`tapproof vision stop` removes what is left"))
    }
}

impl Deployment {
    /// It has an instance that runs or can be woken.
    pub fn is_whole(&self) -> bool {
        ["CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE"].contains(&self.stack_status.as_str())
            && !["shutting-down", GONE].contains(&self.instance_state.as_str())
    }

    pub fn is_running(&self) -> bool {
        ["pending", "running"].contains(&self.instance_state.as_str())
    }
}

/// A value from one of AWS's lists of `{KindKey, KindValue}`.
fn entry(list: &Value, kind: &str, key: &str) -> String {
    let found = items(list).find(|entry| entry[format!("{kind}Key")] == key);
    found.map(|entry| text(&entry[format!("{kind}Value")])).unwrap_or_default()
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

const TEMPLATE: &str = include_str!("cloud/stack.yaml");
const STACKS: &str = "cloudformation";
const TAG: (&str, &str) = ("tapproof", "vision");
const REMOVED: &str = "DELETE_COMPLETE";
const GONE: &str = "terminated";
/// How much longer than the machine's own timer the alarm waits.
const BACKSTOP_MINUTES: u64 = 30;
const POLL: Duration = Duration::from_secs(5);
const LONGEST_CHANGE: Duration = Duration::from_secs(30 * 60);
