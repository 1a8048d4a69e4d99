//! Random programs run on the mock, and must do what a plain recursive reading of them does.

use fastrand::Rng;
use serde_json::{Value, json};
use tapproof_types::status::Status;

use crate::programs::{lab_with_phones, paid, pay, paying, payments, post};

#[derive(Debug)]
enum Op {
    Pay,
    /// Adds to the variable `x`.
    Add(usize),
    Read,
    Write,
    Assert(Test),
    If(Test, Vec<Op>, Vec<Op>),
    Times(usize, Vec<Op>),
    /// Each round adds its item to `x` first.
    Each(Vec<usize>, Vec<Op>),
    /// While `x` is below this. Each round adds one to it first.
    While(usize, Vec<Op>),
    Retry(usize, Vec<Op>),
}

#[derive(Clone, Copy, Debug)]
enum Test {
    NoMultipleOf(usize),
    /// The screen shows this many payments.
    Paid(usize),
}

#[derive(Debug, Default, PartialEq)]
struct Model {
    x: usize,
    payments: usize,
    requests: Vec<String>,
    was_retried: bool,
}

#[tokio::test(start_paused = true)]
async fn random_programs_do_what_a_simple_model_does() {
    let (lab, phone, _agent) = lab_with_phones("", 1).await;
    let mut endings = [0; 3];
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let (ops, teardown) = (block(random, 3), [Op::Write]);
        let mut model = Model::default();
        let passes = model.run(&ops).and_then(|()| model.run(&[Op::Pay])).is_some();
        model.run(&teardown);

        let keys = json!({"setup": [{"set": {"x": 0}}], "teardown": steps(&teardown), "budgets": {"max_steps": 1000}});
        let (paid_before, asked_before) = (payments(&phone), lab.server.requests().len());
        let all = json!([steps(&ops), vec![pay()]].concat());
        let result = lab.run(paying(&lab, all, model.payments, keys)).await.result.unwrap();
        let seen = Model {
            x: model.x,
            payments: payments(&phone) - paid_before,
            requests: lab.server.requests().split_off(asked_before),
            was_retried: result.retried,
        };
        let status = if passes { Status::Completed } else { Status::Failed };
        let (ran, wanted) = ((seen, result.status, result.verified), (model, status, passes));
        assert_eq!(ran, wanted, "seed {seed}: {ops:?}: {}", result.summary);
        endings[usize::from(passes) + usize::from(passes && result.retried)] += 1;
    }
    assert!(!endings.contains(&0), "failed, passed and flaky: {endings:?}");
}

impl Model {
    /// Nothing, if a step failed.
    fn run(&mut self, ops: &[Op]) -> Option<()> {
        ops.iter().try_for_each(|op| self.take(op))
    }

    fn take(&mut self, op: &Op) -> Option<()> {
        match op {
            Op::Pay => self.payments += 1,
            Op::Add(count) => self.x += count,
            Op::Read => self.requests.push(format!("GET /{}", self.x)),
            Op::Write => self.requests.push(format!("POST /{}", self.x)),
            Op::Assert(test) => self.holds(*test).then_some(())?,
            Op::If(test, then, otherwise) => self.run(if self.holds(*test) { then } else { otherwise })?,
            Op::Times(times, ops) => (0..*times).try_for_each(|_| self.run(ops))?,
            Op::Each(items, ops) => {
                for item in items {
                    self.x += item;
                    self.run(ops)?;
                }
            }
            Op::While(limit, ops) => {
                while self.x < *limit {
                    self.x += 1;
                    self.run(ops)?;
                }
            }
            Op::Retry(times, ops) => {
                let (asked_before, mut left) = (self.requests.len(), *times);
                while self.run(ops).is_none() {
                    let has_written = self.requests[asked_before..].iter().any(|request| request.starts_with("POST"));
                    left = left.checked_sub(1).filter(|_| !has_written)?;
                    self.was_retried = true;
                }
            }
        }
        Some(())
    }

    fn holds(&self, test: Test) -> bool {
        match test {
            Test::NoMultipleOf(number) => !self.x.is_multiple_of(number),
            Test::Paid(count) => self.payments == count,
        }
    }
}

fn block(random: &mut Rng, depth: usize) -> Vec<Op> {
    (0..random.usize(1..=3)).map(|_| op(random, depth)).collect()
}

fn op(random: &mut Rng, depth: usize) -> Op {
    let test = if random.bool() { Test::NoMultipleOf(random.usize(2..4)) } else { Test::Paid(random.usize(..3)) };
    match random.u8(..if depth == 0 { 6 } else { 13 }) {
        0 | 1 => Op::Pay,
        2 => Op::Add(random.usize(1..3)),
        3 => Op::Read,
        4 => Op::Write,
        5 => Op::Assert(test),
        6 | 7 => Op::If(test, block(random, depth - 1), block(random, depth - 1)),
        8 => Op::Times(random.usize(..3), block(random, depth - 1)),
        9 => Op::Each((0..random.usize(1..3)).collect(), block(random, depth - 1)),
        10 => Op::While(random.usize(..4), block(random, depth - 1)),
        _ => {
            let mut ops = block(random, depth - 1);
            ops.extend([Op::Add(1), Op::Assert(test)]);
            Op::Retry(random.usize(1..3), ops)
        }
    }
}

fn steps(ops: &[Op]) -> Vec<Value> {
    let after = |first: Value, ops| [vec![first], steps(ops)].concat();
    let step = |op| match op {
        &Op::Pay => pay(),
        Op::Add(1) => json!({"set": {"x": "${x + 1}"}}),
        Op::Add(count) => json!({"repeat": {"times": count, "steps": steps(&[Op::Add(1)])}}),
        Op::Read => json!({"http": "http://api.test/${x}"}),
        Op::Write => post("/${x}"),
        Op::Assert(Test::Paid(count)) => json!({"expect": [paid(count)]}),
        Op::Assert(test) => json!({"assert": condition(*test)}),
        Op::If(test, then, otherwise) => {
            json!({"if": {"when": condition(*test), "then": steps(then), "else": steps(otherwise)}})
        }
        Op::Times(times, ops) => json!({"repeat": {"times": times, "steps": steps(ops)}}),
        Op::Each(items, ops) => {
            json!({"repeat": {"each": items, "as": "item", "steps": after(json!({"set": {"x": "${x + item}"}}), ops)}})
        }
        Op::While(limit, ops) => {
            json!({"repeat": {"while": format!("x < {limit}"), "steps": after(json!({"set": {"x": "${x + 1}"}}), ops)}})
        }
        Op::Retry(times, ops) => json!({"retry": {"times": times, "steps": steps(ops)}}),
    };
    ops.iter().map(step).collect()
}

fn condition(test: Test) -> Value {
    match test {
        Test::NoMultipleOf(number) => json!(format!("x % {number} != 0")),
        Test::Paid(count) => json!([paid(count)]),
    }
}

const SEEDS: u64 = 60;
