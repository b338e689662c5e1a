//! The terminal's reports of its size and of the mouse, from which the bar's row is hidden.

use crate::terminal::csi::Csi;

const MOTION_OR_WHEEL: u16 = 32 | 64;
/// What the oldest mouse encoding adds to each number.
const MOUSE_OFFSET: u16 = 32;

// The first parameter of each report of the terminal's size.
const SIZE_IN_PIXELS: u16 = 4;
const SIZE_IN_CELLS: u16 = 8;
const RESIZED: u16 = 48;

pub(super) fn is_click(csi: Csi<'_>) -> bool {
    (csi.marker, csi.action) == (Some(b'<'), b'M') && csi.number(0) & MOTION_OR_WHEEL == 0
}

/// The report as the child should get it, or `None` if it needs no change. `bar_row` counts from 1.
pub(super) fn without_bar(csi: Csi<'_>, bar_row: u16) -> Option<String> {
    match (csi.marker, csi.action) {
        (Some(b'<'), b'M' | b'm') => mouse_without_bar(csi, bar_row),
        (None, b't') => size_without_bar(csi, bar_row),
        _ => None,
    }
}

fn mouse_without_bar(csi: Csi<'_>, bar_row: u16) -> Option<String> {
    let [button, column, row] = [0, 1, 2].map(|index| csi.number(index));
    if row != bar_row {
        return None;
    }
    if is_click(csi) {
        return Some(String::new());
    }
    // Other events move up one row: a drag that ends on the bar must still end.
    Some(format!("\x1b[<{button};{column};{}{}", bar_row - 1, char::from(csi.action)))
}

fn size_without_bar(csi: Csi<'_>, bar_row: u16) -> Option<String> {
    match csi.number(0) {
        SIZE_IN_PIXELS => {
            let height = height_without_bar(csi.number(1), bar_row);
            Some(format!("\x1b[4;{height};{}t", csi.number(2)))
        }
        SIZE_IN_CELLS => {
            let rows = csi.number(1).saturating_sub(1);
            Some(format!("\x1b[8;{rows};{}t", csi.number(2)))
        }
        RESIZED => {
            let [rows, columns, height, width] = [1, 2, 3, 4].map(|index| csi.number(index));
            let height = height_without_bar(height, rows);
            Some(format!("\x1b[48;{};{columns};{height};{width}t", rows.saturating_sub(1)))
        }
        _ => None,
    }
}

/// The row byte that the child gets for one in the oldest mouse encoding.
pub(super) fn mouse_row_without_bar(row: u8, bar_row: u16) -> u8 {
    row - u8::from(u16::from(row) == bar_row.saturating_add(MOUSE_OFFSET))
}

/// The height in pixels of all but one of `rows`.
pub(in crate::terminal) fn height_without_bar(height: u16, rows: u16) -> u16 {
    height - height.checked_div(rows).unwrap_or(0)
}
