//! Reads a command line. Each command can print its own man page and completions, because
//! `cargo install` installs nothing but programs.

use std::io::{self, Write};
use std::process::exit;

use clap::{Arg, Command, Parser, ValueEnum, value_parser};
use clap_complete::Shell;

const GENERATE: &str = "generate";

#[derive(Clone, Copy, ValueEnum)]
enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
}

/// The arguments of the command `name`. Exits after `--help`, `--version`, `--generate` or a mistake.
pub fn parse<Arguments: Parser>(name: &'static str) -> Arguments {
    let generate = Arg::new(GENERATE)
        .long(GENERATE)
        .value_name("KIND")
        .value_parser(value_parser!(Document))
        .exclusive(true)
        .help("Print the man page, or the completions for a shell");
    let mut command = (Arguments::command().name(name).bin_name(name))
        .version(env!("CARGO_PKG_VERSION"))
        .arg(generate);
    let matches = command.get_matches_mut();
    if let Some(&document) = matches.get_one(GENERATE) {
        if let Err(error) = print(document, command) {
            eprintln!("{name}: cannot write to standard output: {error}");
            exit(1);
        }
        exit(0);
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

fn print(document: Document, mut command: Command) -> io::Result<()> {
    let shell = match document {
        Document::Man => return clap_mangen::Man::new(command).render(&mut io::stdout()),
        Document::Bash => Shell::Bash,
        Document::Zsh => Shell::Zsh,
        Document::Fish => Shell::Fish,
    };
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    io::stdout().write_all(&script)
}
