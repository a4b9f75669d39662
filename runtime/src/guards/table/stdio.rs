//! Streams and formats.

use crate::guards::text::Unit;
use crate::guards::uses::{Arg, Use, Values};

const POINTER: Len = Len::of::<usize>();

const fn scans(format: Arg, unit: Unit, values: Values) -> Use {
    Scans {
        format,
        unit,
        values,
        gnu: false,
    }
}

const fn scans_gnu(format: Arg, unit: Unit, values: Values) -> Use {
    Scans {
        format,
        unit,
        values,
        gnu: true,
    }
}

guards! {
    plain printf, warn, warnx: [Prints(0, Byte, Variadic)];
    plain fprintf, dprintf, syslog, err, errx, __printf_chk: [Prints(1, Byte, Variadic)];
    plain error, __fprintf_chk, __dprintf_chk, __syslog_chk: [Prints(2, Byte, Variadic)];
    plain vprintf, vwarn, vwarnx: [Prints(0, Byte, List)];
    plain vfprintf, vdprintf, vsyslog, verr, verrx, __vprintf_chk: [Prints(1, Byte, List)];
    plain __vfprintf_chk, __vdprintf_chk, __vsyslog_chk: [Prints(2, Byte, List)];
    plain asprintf: [Writes(0, POINTER), Prints(1, Byte, Variadic)];
    plain vasprintf: [Writes(0, POINTER), Prints(1, Byte, List)];
    plain __asprintf_chk: [Writes(0, POINTER), Prints(2, Byte, Variadic)];
    plain __vasprintf_chk: [Writes(0, POINTER), Prints(2, Byte, List)];
    plain sprintf: [PrintsInto(1, Variadic, Unlimited)];
    plain vsprintf: [PrintsInto(1, List, Unlimited)];
    plain snprintf: [PrintsInto(2, Variadic, Size(1))];
    plain vsnprintf: [PrintsInto(2, List, Size(1))];
    plain __sprintf_chk: [ObjectSize(2, Byte), PrintsInto(3, Variadic, Unlimited)];
    plain __vsprintf_chk: [ObjectSize(2, Byte), PrintsInto(3, List, Unlimited)];
    plain __snprintf_chk: [ObjectSize(3, Byte), PrintsInto(4, Variadic, Size(1))];
    plain __vsnprintf_chk: [ObjectSize(3, Byte), PrintsInto(4, List, Size(1))];
    plain wprintf: [Prints(0, Wide, Variadic)];
    plain fwprintf, __wprintf_chk: [Prints(1, Wide, Variadic)];
    plain __fwprintf_chk: [Prints(2, Wide, Variadic)];
    plain vwprintf: [Prints(0, Wide, List)];
    plain vfwprintf, __vwprintf_chk: [Prints(1, Wide, List)];
    plain __vfwprintf_chk: [Prints(2, Wide, List)];
    plain swprintf: [Prints(2, Wide, Variadic), Produces(0, Wide, Size(1))];
    plain vswprintf: [Prints(2, Wide, List), Produces(0, Wide, Size(1))];
    plain __swprintf_chk: [Prints(4, Wide, Variadic), Produces(0, Wide, Size(1))];
    plain __vswprintf_chk: [Prints(4, Wide, List), Produces(0, Wide, Size(1))];
    plain register_printf_specifier, register_printf_function: [RegistersConversion];
    plain register_printf_modifier: [RegistersModifier];

    plain scanf: [scans_gnu(0, Byte, Variadic)];
    plain fscanf: [scans_gnu(1, Byte, Variadic)];
    plain vscanf: [scans_gnu(0, Byte, List)];
    plain vfscanf: [scans_gnu(1, Byte, List)];
    plain __isoc99_scanf, __isoc23_scanf: [scans(0, Byte, Variadic)];
    plain __isoc99_fscanf, __isoc23_fscanf: [scans(1, Byte, Variadic)];
    plain __isoc99_vscanf, __isoc23_vscanf: [scans(0, Byte, List)];
    plain __isoc99_vfscanf, __isoc23_vfscanf: [scans(1, Byte, List)];
    plain __isoc99_wscanf: [scans(0, Wide, Variadic)];
    plain __isoc99_fwscanf: [scans(1, Wide, Variadic)];
    // glibc measures the whole input first.
    plain sscanf: [Text(0, Byte), scans_gnu(1, Byte, Variadic)];
    plain vsscanf: [Text(0, Byte), scans_gnu(1, Byte, List)];
    plain swscanf: [Text(0, Wide), scans_gnu(1, Wide, Variadic)];
    plain __isoc99_sscanf, __isoc23_sscanf: [Text(0, Byte), scans(1, Byte, Variadic)];
    plain __isoc99_vsscanf, __isoc23_vsscanf: [Text(0, Byte), scans(1, Byte, List)];
    plain __isoc99_swscanf, __isoc23_swscanf: [Text(0, Wide), scans(1, Wide, Variadic)];
    plain __isoc99_vswscanf: [Text(0, Wide), scans(1, Wide, List)];

    one_string puts, fputs, fputs_unlocked, perror: [Text(0, Byte)];
    plain fputws, fputws_unlocked: [Text(0, Wide)];
    records fwrite, fwrite_unlocked: [Reads(0, Product(1, 2))];
    records fread, fread_unlocked: [ReceivesRecords(1)];
    plain __fread_chk, __fread_unlocked_chk: [ReceivesRecords(2)];
    read_line fgets, fgets_unlocked: [ReturnsText(0, Byte)];
    plain gets, __gets_chk, __fgets_chk, __fgets_unlocked_chk: [ReturnsText(0, Byte)];
    plain fgetws, fgetws_unlocked, __fgetws_chk, __fgetws_unlocked_chk: [ReturnsText(0, Wide)];
    plain getline, getdelim, __getdelim: [ReceivesLine];
    plain fopen, fopen64, freopen, freopen64, popen: [Text(0, Byte), Text(1, Byte)];
    plain fdopen: [Text(1, Byte)];
}
