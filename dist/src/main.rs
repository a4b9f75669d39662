//! Builds the release archive, laid out like `/usr/local`, and prints its path.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use weavec_tests::process::Run;
use weavec_tests::tool::{COMMANDS, Tool};
use weavec_tests::workspace;

fn main() -> Result<()> {
    eprintln!("building {}", COMMANDS.join(", "));
    let tool = Tool::build_with(&COMMANDS)?;
    let name = format!("weavec-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let staging = workspace::scratch_dir("dist")?;
    let top = staging.join(&name);
    fs::create_dir_all(top.join("bin"))?;
    for command in COMMANDS {
        let program = tool.folder().join(command);
        fs::copy(&program, top.join("bin").join(command))?;
        for (kind, place) in [
            ("man", format!("man/man1/{command}.1")),
            ("bash", format!("bash-completion/completions/{command}")),
            ("zsh", format!("zsh/site-functions/_{command}")),
            ("fish", format!("fish/vendor_completions.d/{command}.fish")),
        ] {
            let text = Command::new(&program)
                .args(["--generate", kind])
                .succeed()?;
            write(&top.join("share").join(place), &text.stdout)?;
        }
    }
    let mut documents = Vec::from(["README.md", "CHANGELOG.md", "LICENSE"].map(Into::into));
    for page in fs::read_dir(workspace::root().join("docs"))? {
        documents.push(Path::new("docs").join(page?.file_name()));
    }
    for document in documents {
        let text = fs::read(workspace::root().join(&document))?;
        write(&top.join("share/doc/weavec").join(document), &text)?;
    }

    let file_name = format!("{name}.tar.gz");
    Command::new("tar")
        .args(["--owner=0", "--group=0", "-czf", &file_name, &name])
        .current_dir(&staging)
        .succeed()?;
    let archive = workspace::target_dir().join(&file_name);
    fs::rename(staging.join(file_name), &archive)?;
    println!("{}", archive.display());
    Ok(())
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(fs::write(path, bytes)?)
}
