//! `vision deploy`, `status` and `stop` through the real AWS CLI, against moto on loopback. No instance exists, and
//! nothing here connects to the address that moto makes up for one.

use std::{path::Path, process::Command};

use serde_json::{Value, json};

use crate::harness::{Finished, Lab, Running, eventually, free_address, items, text, tools};

struct Account {
    endpoint: String,
    _moto: Running,
}

impl Account {
    fn open() -> Self {
        let address = free_address();
        let mut moto = Command::new(tools().join("aws/bin/moto_server"));
        moto.args(["-H", "127.0.0.1", "-p", address.rsplit(':').next().unwrap()])
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let moto = Running::start(&mut moto);
        eventually("moto listens", || std::net::TcpStream::connect(&address).ok());
        Self { endpoint: format!("http://{address}"), _moto: moto }
    }

    /// With none of the AWS settings of whoever runs the tests.
    fn run(&self, mut command: Command) -> Finished {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        // The CLI starts some twenty times, and would compile itself each time.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        command.env("PATH", tools().join("aws/bin")).env("AWS_ENDPOINT_URL", &self.endpoint).envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("no_proxy", "127.0.0.1"),
        ]);
        Running::start(&mut command).finish()
    }

    fn vision(&self, lab: &Lab, words: &str) -> Finished {
        self.run(lab.command(&Vec::from_iter(["vision"].into_iter().chain(words.split(' ')))))
    }

    fn aws(&self, words: &str) -> Value {
        let mut aws = Command::new(tools().join("aws/bin/aws"));
        aws.args(words.split(' ')).args(["--region", "us-west-2"]);
        self.run(aws).exits(0).json()
    }
}

#[test]
#[ignore = "needs the AWS CLI and moto"]
fn a_server_is_made_only_when_accepted_is_found_again_and_is_removed_whole() {
    let (account, lab) = (Account::open(), Lab::new());
    // Of AWS's public parameters, moto has only a few.
    let image = "/aws/service/ami-amazon-linux-latest/amzn2-ami-hvm-x86_64-gp2";
    let deploy = format!("deploy --allow 203.0.113.7 --region us-west-2 --image {image}");
    account.vision(&lab, &deploy).exits(2).says("$0.81 an hour").says("nothing was started");
    let made =
        account.vision(&lab, &format!("{deploy} --yes --json")).exits(0).says("This makes").json()["deployment"].take();
    assert!(text(&made["url"]).starts_with("https://") && text(&made["fingerprint"]).len() == 64, "{made}");

    let rules =
        "ec2 describe-security-groups --query SecurityGroups[].IpPermissions[].[FromPort,ToPort,IpRanges[].CidrIp]";
    assert_eq!(account.aws(rules), json!([[8443, 8443, ["203.0.113.7/32"]]]));

    account.aws(&format!("ec2 stop-instances --instance-ids {}", text(&made["instance_id"])));
    account.vision(&lab, "status").exits(0).says("in us-west-2: stopped").says(text(&made["fingerprint"]));
    let elsewhere = Lab::new();
    let woken = account.vision(&elsewhere, "deploy --region us-west-2 --yes --json").exits(0).says("This wakes").json();
    assert_eq!(woken["deployment"], made);

    account.vision(&lab, "stop").exits(0).says("removed");
    assert_eq!(
        account.aws("ec2 describe-instances --query Reservations[].Instances[].State.Name"),
        json!(["terminated"])
    );
    assert_eq!(account.aws(rules), json!([]));
    assert_eq!(items(&account.aws("cloudformation describe-stacks")["Stacks"]).len(), 0);

    let theirs = r#"{"Resources":{"Queue":{"Type":"AWS::SQS::Queue"}}}"#;
    account.aws(&format!("cloudformation create-stack --stack-name theirs --template-body {theirs}"));
    account.vision(&lab, "stop --name theirs --region us-west-2").exits(2).says("not made by tapproof");
}

#[test]
#[ignore = "needs cfn-lint and shellcheck"]
fn the_template_is_sound_and_its_timer_turns_off_only_an_idle_machine() {
    let (lab, file) =
        (Lab::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../adapters/vision/src/cloud/stack.yaml"));
    Running::start(Command::new(tools().join("aws/bin/cfn-lint")).arg(&file)).finish().exits(0);

    let template = std::fs::read_to_string(file).unwrap().replace("${IdleMinutes}", "30");
    let block = template.split_once("!Sub |\n").unwrap().1.lines();
    let block = block.map_while(|line| line.strip_prefix("          ").or(line.is_empty().then_some(line)));
    let boot = block.collect::<Vec<_>>().join("\n").replace("'${", "'{");
    let written = |path: &str| boot.split_once(&format!("{path} <<'END'\n")).unwrap().1.split_once("\nEND").unwrap().0;
    assert!(boot.len() + 1500 < 16_384, "EC2 takes 16 KB of user data, with the certificate and key: {}", boot.len());
    assert!(written("requirements.txt").lines().all(|line| line.contains("==") && line.contains(" --hash=sha256:")));
    let idle = written("omniparser-idle").replace("/run/", "./").replace("poweroff", "echo off");
    for (name, script) in [("boot", boot.as_str()), ("install", written("/install")), ("idle", &idle)] {
        lab.write(name, script);
        Running::start(&mut lab.command_of("shellcheck".as_ref(), &[name])).finish().exits(0);
    }

    let tick = || Running::start(&mut lab.command_of("bash".as_ref(), &["idle"])).finish().exits(0).stdout;
    assert_eq!(tick(), "", "it has just booted");
    for (minutes, says) in [(20, ""), (31, "off\n")] {
        let used = std::fs::File::options().write(true).open(lab.path("omniparser-used")).unwrap();
        used.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(minutes * 60)).unwrap();
        assert_eq!(tick(), says);
    }
}
