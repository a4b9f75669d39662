//! Streams and formats.

use crate::guards::text::Unit;
use crate::guards::uses::{Arg, Use, Values};

pub(super) const POINTER: Len = Len::of::<usize>();

/// glibc gives `%as` another meaning under the plain names, unless they are `iso`.
pub(super) const fn scans(iso: bool, format: Arg, unit: Unit, values: Values) -> Use {
    Scans {
        format,
        unit,
        values,
        gnu: !iso && cfg!(target_os = "linux"),
    }
}

guards! {
    plain printf, warn, warnx: [Prints(0, Byte, Variadic)];
    plain fprintf, dprintf, syslog, err, errx: [Prints(1, Byte, Variadic)];
    plain vprintf, vwarn, vwarnx: [Prints(0, Byte, List)];
    plain vfprintf, vdprintf, vsyslog, verr, verrx: [Prints(1, Byte, List)];
    plain asprintf: [Writes(0, POINTER), Prints(1, Byte, Variadic)];
    plain vasprintf: [Writes(0, POINTER), Prints(1, Byte, List)];
    plain sprintf: [PrintsInto(1, Variadic, Unlimited)];
    plain vsprintf: [PrintsInto(1, List, Unlimited)];
    plain snprintf: [PrintsInto(2, Variadic, Size(1))];
    plain vsnprintf: [PrintsInto(2, List, Size(1))];
    plain __sprintf_chk: [ObjectSize(2, Byte), PrintsInto(3, Variadic, Unlimited)];
    plain __vsprintf_chk: [ObjectSize(2, Byte), PrintsInto(3, List, Unlimited)];
    plain __snprintf_chk: [ObjectSize(3, Byte), PrintsInto(4, Variadic, Size(1))];
    plain __vsnprintf_chk: [ObjectSize(3, Byte), PrintsInto(4, List, Size(1))];
    plain wprintf: [Prints(0, Wide, Variadic)];
    plain fwprintf: [Prints(1, Wide, Variadic)];
    plain vwprintf: [Prints(0, Wide, List)];
    plain vfwprintf: [Prints(1, Wide, List)];
    plain swprintf: [Prints(2, Wide, Variadic), Produces(0, Wide, Size(1))];
    plain vswprintf: [Prints(2, Wide, List), Produces(0, Wide, Size(1))];

    plain scanf: [scans(false, 0, Byte, Variadic)];
    plain fscanf: [scans(false, 1, Byte, Variadic)];
    plain vscanf: [scans(false, 0, Byte, List)];
    plain vfscanf: [scans(false, 1, Byte, List)];
    // libc measures the whole input first.
    plain sscanf: [Text(0, Byte), scans(false, 1, Byte, Variadic)];
    plain vsscanf: [Text(0, Byte), scans(false, 1, Byte, List)];
    plain swscanf: [Text(0, Wide), scans(false, 1, Wide, Variadic)];

    one_string puts, fputs, perror: [Text(0, Byte)];
    plain fputws: [Text(0, Wide)];
    records fwrite: [Reads(0, Product(1, 2))];
    records fread: [ReceivesRecords(1)];
    read_line fgets: [ReturnsText(0, Byte)];
    plain gets: [ReturnsText(0, Byte)];
    plain fgetws: [ReturnsText(0, Wide)];
    plain getline, getdelim: [ReceivesLine];
    plain fopen, freopen, popen: [Text(0, Byte), Text(1, Byte)];
    plain fdopen: [Text(1, Byte)];
}
