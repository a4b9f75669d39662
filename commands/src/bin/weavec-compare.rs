use std::process::ExitCode;

fn main() -> ExitCode {
    weavec_compare::command::run(&weavec::parse(env!("CARGO_BIN_NAME")))
}
