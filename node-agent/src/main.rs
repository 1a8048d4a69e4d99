//! `tapproof-agent`.

fn main() -> std::process::ExitCode {
    tapproof_agent::main()
}
