//! Gives each fuzz target the seeds that have its part.

use std::fs;
use std::path::Path;

use anyhow::Result;
use weavec_fuzz::seeds::Seeds;
use weavec_fuzz::{CORPUS, Part};

fn main() -> Result<()> {
    for seed in Seeds::in_corpus().build()? {
        let bytes = fs::read(&seed)?;
        for part in Part::ALL
            .iter()
            .filter(|part| !part.regions(&bytes).is_empty())
        {
            let folder = Path::new(CORPUS).join(format!("{part:?}").to_lowercase());
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(seed.file_name().unwrap_or_default()), &bytes)?;
        }
    }
    Ok(())
}
