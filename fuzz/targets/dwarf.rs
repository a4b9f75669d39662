#![no_main]

weavec_fuzz::target!(Dwarf);
