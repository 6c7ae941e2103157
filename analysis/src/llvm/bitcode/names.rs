//! The numbers of blocks and records, and the names that `llvm-bcanalyzer` prints for them.

pub const MODULE: u32 = 8;
pub const FUNCTION: u32 = 12;
pub const IDENTIFICATION: u32 = 13;
pub const VALUE_SYMTAB: u32 = 14;
pub const METADATA: u32 = 15;
pub const USE_LIST: u32 = 18;
pub const STRTAB: u32 = 23;
pub const SYMTAB: u32 = 25;

pub const GLOBAL_VARIABLE: u32 = 7;
pub const FUNCTION_HEADER: u32 = 8;
pub const VST_OFFSET: u32 = 13;
pub const ALIAS: u32 = 14;
pub const IFUNC: u32 = 15;
pub const COMDAT: u32 = 12;
pub const PHI: u32 = 16;
pub const METADATA_STRINGS: u32 = 35;
pub const METADATA_INDEX_OFFSET: u32 = 38;
pub const METADATA_INDEX: u32 = 39;

pub const PRODUCER: &str = "producer";
pub const SOURCE_FILENAME: &str = "source_filename";
pub const MODULE_HASH: &str = "module hash";

pub fn block(id: u32) -> String {
    let name = match id {
        0 => "BLOCKINFO",
        MODULE => "MODULE",
        9 => "PARAMATTR",
        10 => "PARAMATTR_GROUP",
        11 => "CONSTANTS",
        FUNCTION => "FUNCTION",
        IDENTIFICATION => "IDENTIFICATION",
        VALUE_SYMTAB => "VALUE_SYMTAB",
        METADATA => "METADATA",
        16 => "METADATA_ATTACHMENT",
        17 => "TYPE",
        USE_LIST => "USELIST",
        20 => "GLOBALVAL_SUMMARY",
        21 => "OPERAND_BUNDLE_TAGS",
        22 => "METADATA_KIND",
        STRTAB => "STRTAB",
        24 => "FULL_LTO_GLOBALVAL_SUMMARY",
        SYMTAB => "SYMTAB",
        26 => "SYNC_SCOPE_NAMES",
        _ => return format!("BLOCK_{id}"),
    };
    format!("{name}_BLOCK")
}

/// The records of a module that are a field of their own.
pub fn field(code: u32) -> Option<&'static str> {
    Some(match code {
        2 => "target triple",
        3 => "target datalayout",
        4 => "module asm",
        16 => SOURCE_FILENAME,
        17 => MODULE_HASH,
        _ => return None,
    })
}

pub fn record(block: u32, code: u32) -> String {
    let name = match (block, code) {
        (MODULE, GLOBAL_VARIABLE) => "GLOBALVAR",
        (MODULE, FUNCTION_HEADER) => "FUNCTION",
        (FUNCTION, 1) => "DECLAREBLOCKS",
        (FUNCTION, 2) => "INST_BINOP",
        (FUNCTION, 3) => "INST_CAST",
        (FUNCTION, 6) => "INST_EXTRACTELT",
        (FUNCTION, 7) => "INST_INSERTELT",
        (FUNCTION, 8) => "INST_SHUFFLEVEC",
        (FUNCTION, 10) => "INST_RET",
        (FUNCTION, 11) => "INST_BR",
        (FUNCTION, 12) => "INST_SWITCH",
        (FUNCTION, 13) => "INST_INVOKE",
        (FUNCTION, 15) => "INST_UNREACHABLE",
        (FUNCTION, PHI) => "INST_PHI",
        (FUNCTION, 19) => "INST_ALLOCA",
        (FUNCTION, 20) => "INST_LOAD",
        (FUNCTION, 26) => "INST_EXTRACTVAL",
        (FUNCTION, 27) => "INST_INSERTVAL",
        (FUNCTION, 28) => "INST_CMP2",
        (FUNCTION, 29) => "INST_VSELECT",
        (FUNCTION, 33) => "DEBUG_LOC_AGAIN",
        (FUNCTION, 34) => "INST_CALL",
        (FUNCTION, 35) => "DEBUG_LOC",
        (FUNCTION, 43) => "INST_GEP",
        (FUNCTION, 44) => "INST_STORE",
        _ => return format!("{} {code}", self::block(block).trim_end_matches("_BLOCK")),
    };
    name.to_owned()
}
