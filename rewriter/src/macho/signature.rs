//! Signs an image ad hoc, as a linker does. An arm64 Mac runs nothing that is not signed.

use object::macho;
use object::read::macho::CodeSignature;
use object::write::macho::{CodeDirectory, CodeSignatureEncoder};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::File;

const PAGE_SIZE: usize = 4096;
const HASH_SIZE: usize = 32;
const ENCODER: CodeSignatureEncoder = CodeSignatureEncoder;
const VERSION: macho::CsVersion = macho::CS_SUPPORTSEXECSEG;

/// The header and its index of one entry, padded to align the directory.
const DIRECTORY_AT: usize = 24;

pub struct Signer {
    identifier: Vec<u8>,
    is_executable: bool,
}

impl Signer {
    /// An image keeps its identifier, or takes `name` if it had none.
    pub fn new(file: &File, name: &[u8]) -> Self {
        let old = old_directory(file).and_then(|it| it.ident().ok());
        Self {
            identifier: [old.unwrap_or(name), b"\0"].concat(),
            is_executable: file.is_executable(),
        }
    }

    fn hashes_at(&self) -> usize {
        (ENCODER.code_directory_size(VERSION) as usize + self.identifier.len()).next_multiple_of(8)
    }

    /// Of the signature that follows `signed` bytes.
    pub fn size(&self, signed: usize) -> usize {
        DIRECTORY_AT + self.hashes_at() + signed.div_ceil(PAGE_SIZE) * HASH_SIZE
    }

    /// Appends the signature. `text_size` is that of the `__TEXT` segment.
    pub fn sign(&self, image: &mut Vec<u8>, text_size: u64) {
        let hashes: Vec<[u8; HASH_SIZE]> = image
            .par_chunks(PAGE_SIZE)
            .map(|it| Sha256::digest(it).into())
            .collect();
        let (start, size) = (image.len(), self.size(image.len()));
        ENCODER.signature_super_blob(image, size as u32, 1);
        ENCODER.blob_index(image, macho::CSSLOT_CODEDIRECTORY, DIRECTORY_AT as u32);
        image.resize(start + DIRECTORY_AT, 0);
        let directory = CodeDirectory {
            length: (size - DIRECTORY_AT) as u32,
            version: VERSION,
            // Apple's tools renew a linker's signature when they change a file.
            flags: macho::CS_ADHOC | macho::CS_LINKER_SIGNED,
            hash_offset: self.hashes_at() as u32,
            ident_offset: ENCODER.code_directory_size(VERSION),
            n_special_slots: 0,
            n_code_slots: hashes.len() as u32,
            code_limit: start as u64,
            hash_size: HASH_SIZE as u8,
            hash_type: macho::CS_HASHTYPE_SHA256,
            platform: 0,
            page_size: PAGE_SIZE.ilog2() as u8,
            scatter_offset: 0,
            team_offset: 0,
            exec_seg_base: 0,
            exec_seg_limit: text_size,
            exec_seg_flags: match self.is_executable {
                true => macho::CS_EXECSEG_MAIN_BINARY,
                false => macho::CsExecSegFlags(0),
            },
        };
        ENCODER.code_directory(image, &directory);
        image.extend(&self.identifier);
        image.resize(start + DIRECTORY_AT + self.hashes_at(), 0);
        image.extend(hashes.as_flattened());
    }
}

fn old_signature<'a>(file: &File<'a>) -> Option<CodeSignature<'a>> {
    CodeSignature::parse(file.table(macho::LC_CODE_SIGNATURE).ok()??).ok()
}

fn old_directory<'a>(file: &File<'a>) -> Option<object::read::macho::CodeDirectory<'a>> {
    (old_signature(file)?.blobs().map_while(Result::ok)).find_map(|it| it.code_directory().ok()?)
}

/// What signing it ad hoc takes away.
pub fn describe(file: &File) -> String {
    let Some(flags) = old_directory(file).map(|it| it.header().flags.get(object::BigEndian).0)
    else {
        return "ad hoc".into();
    };
    let mut blobs = old_signature(file)
        .into_iter()
        .flat_map(|it| it.blobs())
        .map_while(Result::ok);
    let has_entitlements = blobs.any(|it| it.slot() == macho::CSSLOT_ENTITLEMENTS);
    let old = match flags & macho::CS_ADHOC.0 {
        0 => "its developer's signature",
        _ => "its own ad hoc signature",
    };
    let dropped = match (flags & macho::CS_RUNTIME.0 != 0, has_entitlements) {
        (true, true) => "; the hardened runtime and its entitlements are dropped",
        (true, false) => "; the hardened runtime is dropped",
        (false, true) => "; its entitlements are dropped",
        (false, false) => "",
    };
    format!("ad hoc, in place of {old}{dropped}")
}
