//! x86 and x86-64.

use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, Mnemonic, OpKind};

use super::{Code, Decoded};
use crate::format::Architecture;

pub(super) fn decode(code: &Code, offset: usize) -> Decoded {
    let mut decoder = decoder(code, offset);
    let instruction = decoder.decode();
    let length = if instruction.is_invalid() { 1 } else { instruction.len() };
    let mut decoded = Decoded { length, ..Decoded::default() };
    decoded.masked[..length].copy_from_slice(&code.bytes[offset..offset + length]);
    if instruction.is_invalid() {
        return decoded;
    }

    let fields = decoder.get_constant_offsets(&instruction);
    let program = code.image.program;
    let if_loaded =
        |value: u64| Some(value).filter(|&value| program.fixed_addresses && code.image.position(value).is_some());
    if fields.has_displacement() {
        let displacement = instruction.memory_displacement64();
        decoded.addresses[0] =
            if instruction.is_ip_rel_memory_operand() { Some(displacement) } else { if_loaded(displacement) };
        if decoded.addresses[0].is_some() {
            decoded.masked[fields.displacement_offset()..][..fields.displacement_size()].fill(0);
        }
    }
    if fields.has_immediate() {
        let mut blanked = decoded.masked;
        blanked[fields.immediate_offset()..][..fields.immediate_size()].fill(0);
        let is_branch = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        let constant = (0..instruction.op_count()).find_map(|operand| instruction.try_immediate(operand).ok());
        decoded.addresses[1] =
            if is_branch { Some(instruction.near_branch_target()) } else { constant.and_then(if_loaded) };
        if decoded.addresses[1].is_some() {
            decoded.masked = blanked;
        } else if matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Push) {
            decoded.constant = constant.map(|value| (value, blanked));
        }
    }
    decoded
}

pub(super) fn start_of_instruction(code: &Code, from: usize, offset: usize) -> usize {
    let (mut decoder, mut instruction, mut start) = (decoder(code, from), Instruction::default(), from);
    while decoder.can_decode() && from + decoder.position() <= offset {
        start = from + decoder.position();
        decoder.decode_out(&mut instruction);
    }
    start
}

pub(super) fn referring(code: &Code) -> Vec<(usize, u64)> {
    let (mut decoder, mut instruction, mut found) = (decoder(code, 0), Instruction::default(), Vec::new());
    while decoder.can_decode() {
        let offset = decoder.position();
        decoder.decode_out(&mut instruction);
        let numbers =
            [instruction.near_branch_target(), instruction.memory_displacement64(), instruction.immediate32().into()];
        let leaves_function =
            |number: &u64| *number > 0xff && number.wrapping_sub(code.address) >= code.bytes.len() as u64;
        found.extend(numbers.into_iter().find(leaves_function).map(|address| (offset, address)));
    }
    found
}

pub(super) fn text(code: &Code, offset: usize) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let mut text = String::new();
    formatter.format(&decoder(code, offset).decode(), &mut text);
    text
}

fn decoder<'a>(code: &Code<'a>, offset: usize) -> Decoder<'a> {
    let bits = if code.image.program.architecture == Architecture::X86 { 32 } else { 64 };
    Decoder::with_ip(bits, &code.bytes[offset..], code.address.wrapping_add(offset as u64), DecoderOptions::NONE)
}
