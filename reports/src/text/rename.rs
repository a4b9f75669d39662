//! Puts names into a report's own lines, and leaves all else in them as it was.

use super::frame_line;
use super::parse::{FRAME, SUMMARY, parse_frame};
use crate::Report;

/// `report` was read from `lines`, and then given names.
pub fn rename(lines: &[String], report: &Report) -> Vec<String> {
    let (mut renamed, mut next_number) = (Vec::new(), 0);
    for line in lines {
        if let Some(found) = FRAME.captures(line.trim_end()) {
            let (old, number) = (parse_frame(&found), found.get(1).expect("it is required"));
            let (prefix, rest) = (&line[..number.start()], &line[number.end()..]);
            if number.as_str() == "0" {
                next_number = 0;
            }
            let stacks = report.stacks();
            let mut calls = stacks.flat_map(|stack| stack.split_inclusive(|it| !it.inlined));
            let new = calls
                .find(|frames| frames[0].address == old.address)
                .filter(|frames| {
                    old.source.is_none()
                        && (frames[0].source.is_some() || frames[0].function != old.function)
                });
            let rests = match new {
                Some(frames) => {
                    Vec::from_iter(frames.iter().map(|it| format!(" {}", frame_line(it))))
                }
                None => vec![rest.into()],
            };
            for rest in rests {
                renamed.push(format!("{prefix}{next_number}{rest}"));
                next_number += 1;
            }
        } else if let Some(kind) = (SUMMARY.captures(line))
            .filter(|found| &found[1] == "WeaveC" && report.site().is_some())
            .and_then(|found| found.get(2))
        {
            renamed.push(format!("{}{}", &line[..kind.start()], report.summary()));
        } else {
            renamed.push(line.clone());
        }
    }
    renamed
}
