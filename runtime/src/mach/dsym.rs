//! Finding an image's debug information.

use alloc::vec::Vec;

use object::Object;
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64, MachOFile64};

pub type File<'a> = MachOFile64<'a, object::NativeEndian>;

/// Where the DWARF of the image at `path` may be: in a `.dSYM` that is named after the image, or
/// after it without an ending such as `.guarded`, or after a bundle that it lies in.
pub fn candidates(path: &[u8]) -> Vec<Vec<u8>> {
    let after_last = |path: &[u8], byte| path.iter().rposition(|&it| it == byte).map(|at| at + 1);
    let name_at = after_last(path, b'/').unwrap_or(0);
    let has_ending = |path: &[u8]| after_last(path, b'.') > after_last(path, b'/').map(|at| at + 1);
    let in_dsym = |owner: &[u8], image: &[u8]| {
        [owner, b".dSYM/Contents/Resources/DWARF/", &image[name_at..]].concat()
    };
    let stem = after_last(path, b'.')
        .filter(|_| has_ending(path))
        .map(|at| &path[..at - 1]);
    let folders = (0..name_at)
        .rev()
        .filter(|&at| path[at] == b'/')
        .map(|at| &path[..at]);
    let bundles = folders.filter(|folder| has_ending(folder));
    let own = [path]
        .into_iter()
        .chain(stem)
        .map(|image| in_dsym(image, image));
    own.chain(bundles.map(|bundle| in_dsym(bundle, path)))
        .collect()
}

/// The part of a thin or universal file that has this UUID.
pub fn slice_with(bytes: &[u8], uuid: [u8; 16]) -> Option<File<'_>> {
    fn slices<'a>(arches: &[impl FatArch], bytes: &'a [u8]) -> Vec<&'a [u8]> {
        arches
            .iter()
            .filter_map(|arch| arch.data(bytes).ok())
            .collect()
    }
    let slices = (MachOFatFile32::parse(bytes).map(|fat| slices(fat.arches(), bytes)))
        .or_else(|_| MachOFatFile64::parse(bytes).map(|fat| slices(fat.arches(), bytes)))
        .unwrap_or_else(|_| [bytes].into());
    let mut files = slices
        .into_iter()
        .filter_map(|bytes| File::parse(bytes).ok());
    files.find(|file| file.mach_uuid() == Ok(Some(uuid)))
}

#[cfg(test)]
mod tests {
    fn candidates(path: &str) -> Vec<String> {
        let shorten = |it| {
            String::from_utf8(it)
                .unwrap()
                .replace(".dSYM/Contents/Resources/DWARF/", ":")
        };
        super::candidates(path.as_bytes())
            .into_iter()
            .map(shorten)
            .collect()
    }

    #[test]
    fn a_dsym_is_looked_for_beside_the_image_and_its_bundle() {
        assert_eq!(candidates("prog"), ["prog:prog"]);
        assert_eq!(candidates("/a/.b/prog"), ["/a/.b/prog:prog"]);
        assert_eq!(
            candidates("/a/p.guarded"),
            ["/a/p.guarded:p.guarded", "/a/p:p"]
        );
        assert_eq!(
            candidates("/X.app/Contents/X"),
            ["/X.app/Contents/X:X", "/X.app:X"]
        );
    }
}
