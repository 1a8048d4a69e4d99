//! `vision deploy`, `status` and `stop`: an OmniParser server in the operator's own AWS account.

use std::{
    fs,
    io::{self, IsTerminal},
    path::PathBuf,
};

use clap::{Args, Subcommand};
use serde_json::json;
use tapproof_screen::text::printable;
use tapproof_types::error::{Code, Error};
use tapproof_vision::cloud::{ADDRESS_SERVICE, Allowed, Cloud, DEFAULT_IMAGE, Deployment, Idle, Machine, Order};

use crate::{
    answer::{Answer, bad_input, save, tell},
    context::Context,
};

#[derive(Subcommand)]
pub(crate) enum Vision {
    /// Make the server, or wake it; this costs money, and asks first
    Deploy(Deploy),
    /// Show whether it runs, and the settings with which a node uses it
    Status(Stack),
    /// Remove the server, with its disk and address
    Stop(Stack),
}

#[derive(Args)]
pub(crate) struct Deploy {
    /// The public IPv4 address of the node that will use it, or a block up to /24
    #[arg(long, value_name = "ADDRESS")]
    allow: Option<Allowed>,
    /// Admit this machine's public address, as checkip.amazonaws.com reports it
    #[arg(long, conflicts_with = "allow")]
    allow_me: bool,
    /// Accept the cost without being asked
    #[arg(long, short)]
    yes: bool,
    /// g6.xlarge, g5.xlarge or g4dn.xlarge [default: g6.xlarge]
    #[arg(long, value_name = "TYPE")]
    instance_type: Option<Machine>,
    /// How long it waits for a screenshot before it stops itself [default: 30m]
    #[arg(long, value_name = "DURATION")]
    idle: Option<Idle>,
    /// Ubuntu 24.04 with NVIDIA's driver: an AMI's id, or an SSM parameter [default: AWS's Deep Learning Base AMI]
    #[arg(long, value_name = "AMI")]
    image: Option<String>,
    #[command(flatten)]
    stack: Stack,
}

#[derive(Args)]
pub(crate) struct Stack {
    /// The CloudFormation stack
    #[arg(long, default_value = "tapproof-vision", value_parser = parse_name)]
    name: String,
    /// The AWS region [default: where this home deployed it, else the AWS CLI's]
    #[arg(long)]
    region: Option<String>,
}

impl Vision {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        match self {
            Self::Deploy(deploy) => deploy.run(context).await,
            Self::Status(stack) => stack.status(&stack.cloud(context).await?).await,
            Self::Stop(stack) => stack.stop(context).await,
        }
    }
}

impl Deploy {
    async fn run(self, context: &Context) -> Result<Answer, Error> {
        let cloud = self.stack.cloud(context).await?;
        match cloud.find().await? {
            None => self.create(&cloud, context).await?,
            Some(deployment) => self.resume(&cloud, &deployment).await?,
        }
        self.stack.status(&cloud).await
    }

    async fn create(&self, cloud: &Cloud, context: &Context) -> Result<(), Error> {
        let allowed = match self.allowed().await? {
            Some(allowed) => allowed,
            None if !self.yes
                && agrees(&format!("Ask {ADDRESS_SERVICE} for this machine's address, and admit that?")) =>
            {
                Allowed::look_up(ADDRESS_SERVICE).await?
            }
            None => {
                return Err(
                    bad_input("the server needs an address to admit").hint("pass --allow ADDRESS, or --allow-me")
                );
            }
        };
        let order = Order {
            allowed,
            machine: self.instance_type.map_or_else(|| "g6.xlarge".parse(), Ok)?,
            idle: self.idle.unwrap_or(Idle { minutes: 30 }),
            image: self.image.clone().unwrap_or_else(|| DEFAULT_IMAGE.to_owned()),
        };
        let (machine, region, minutes) = (order.machine.name, printable(cloud.region()), order.idle.minutes);
        tell(&format!(
            "This makes a {machine} in {region} that admits only {allowed}, and stops after {minutes} idle minutes."
        ));
        self.accept(order.machine)?;
        // First, so that `status` and `stop` look in the right region even if this is interrupted.
        save(&self.stack.region_file(context), cloud.region().as_bytes())?;
        tell("making the stack, which takes a few minutes");
        cloud.create(&order).await?;
        tell("it now installs OmniParser; `tapproof doctor` on a node with these settings says when that is ready");
        Ok(())
    }

    async fn resume(&self, cloud: &Cloud, deployment: &Deployment) -> Result<(), Error> {
        let name = &self.stack.name;
        if !deployment.is_whole() {
            let error = Error::new(Code::ActionFailed, format!("{name} is {}", state(deployment)));
            return Err(error.hint("wait if that is under way; else run `tapproof vision stop`, and deploy again"));
        }
        if self.instance_type.is_some_and(|machine| machine.name != deployment.instance_type)
            || self.idle.is_some_and(|idle| idle.minutes != deployment.idle_minutes)
        {
            let error = bad_input(format!("{name} is there already, with another instance type or idle time"));
            return Err(error.hint("run `tapproof vision stop` first"));
        }
        if !deployment.is_running() {
            tell(&format!("This wakes {name}."));
            self.accept(deployment.instance_type.parse()?)?;
        }
        if let Some(allowed) = self.allowed().await?.filter(|allowed| allowed.to_string() != deployment.allowed) {
            tell(&format!("admitting {allowed} in place of {}", printable(&deployment.allowed)));
            cloud.admit(deployment, allowed).await?;
        }
        if deployment.is_running() { Ok(()) } else { cloud.wake(deployment).await }
    }

    async fn allowed(&self) -> Result<Option<Allowed>, Error> {
        if self.allow_me { Allowed::look_up(ADDRESS_SERVICE).await.map(Some) } else { Ok(self.allow) }
    }

    fn accept(&self, machine: Machine) -> Result<(), Error> {
        tell(&format!("It costs {}.", machine.cost()));
        if self.yes || agrees("Go ahead?") {
            return Ok(());
        }
        Err(bad_input("the cost was not accepted, so nothing was started").hint("in a script, pass --yes"))
    }
}

impl Stack {
    async fn cloud(&self, context: &Context) -> Result<Cloud, Error> {
        let remembered = || Some(fs::read_to_string(self.region_file(context)).ok()?.trim().to_owned());
        Cloud::at(&self.name, self.region.clone().or_else(remembered)).await
    }

    fn region_file(&self, context: &Context) -> PathBuf {
        context.home.resolve(format!("vision/{}.region", self.name))
    }

    async fn status(&self, cloud: &Cloud) -> Result<Answer, Error> {
        let (name, region, found) = (&self.name, cloud.region(), cloud.find().await?);
        let mut lines =
            vec![format!("{name} in {region}: {}", found.as_ref().map_or("not deployed".to_owned(), state))];
        if let Some(it) = found.as_ref().filter(|deployment| deployment.is_whole()) {
            let Deployment { instance_id, instance_type, allowed, idle_minutes, url, fingerprint, .. } = it;
            lines.push(format!(
                "  {instance_type} {instance_id}, admits {allowed}, stops after {idle_minutes} idle minutes"
            ));
            lines.extend(instance_type.parse().map(|machine: Machine| format!("  costs {}", machine.cost())));
            lines.extend((!it.is_running()).then(|| "  `tapproof vision deploy` wakes it".to_owned()));
            lines.push("To send a node's screenshots there, put this in its config.toml:".to_owned());
            lines.extend(["[vision]".to_owned(), format!("url = {url:?}"), format!("fingerprint = {fingerprint:?}")]);
        }
        let text = lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
        Ok(Answer::new(json!({ "name": name, "region": region, "deployment": found }), text))
    }

    async fn stop(&self, context: &Context) -> Result<Answer, Error> {
        let cloud = self.cloud(context).await?;
        let (name, region, found) = (&self.name, cloud.region(), cloud.find().await?);
        let mut text = format!("{name} in {region}: not deployed");
        if let Some(deployment) = &found {
            tell("removing the stack, which takes a few minutes");
            cloud.remove(deployment).await?;
            text =
                format!("{name} in {region}: removed; clear `vision.url` on its nodes, as AWS will reuse the address");
            let file = self.region_file(context);
            if fs::read_to_string(&file).is_ok_and(|remembered| remembered == region) {
                fs::remove_file(file).ok();
            }
        }
        Ok(Answer::new(json!({ "name": name, "region": region, "removed": found.is_some() }), printable(&text)))
    }
}

fn state(deployment: &Deployment) -> String {
    match deployment.instance_state.as_str() {
        "" => deployment.stack_status.clone(),
        state if deployment.is_whole() => state.to_owned(),
        state => format!("{}, and its instance is {state}", deployment.stack_status),
    }
}

/// Only a person at a terminal can agree.
fn agrees(question: &str) -> bool {
    if !io::stdin().is_terminal() {
        return false;
    }
    tell(&format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 128
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_valid.then(|| name.to_owned()).ok_or("a stack's name is a letter, then letters, digits and dashes")
}
