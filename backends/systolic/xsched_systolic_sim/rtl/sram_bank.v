// A read gives READ_LINES lines in the next cycle. It gives zeros if there was no read, or no write
// since the reset: a bank is always written whole, so it never needs clearing.
module sram_bank #(
    parameter LINE_BITS = 64,
    parameter LINES = 4,
    parameter READ_LINES = 1,
    parameter STEP_BITS = 8
) (
    input                                 clock,
    input                                 reset,
    input                                 write,
    input      [           STEP_BITS-1:0] write_line,
    input      [           LINE_BITS-1:0] write_data,
    input                                 read,
    input      [           STEP_BITS-1:0] read_line,
    output reg [READ_LINES*LINE_BITS-1:0] read_data
);
  reg [LINE_BITS-1:0] lines[0:LINES-1];
  reg written;
  integer i;

  always @(posedge clock) begin
    written <= !reset && (written || write);
    if (write) lines[write_line] <= write_data;
    for (i = 0; i < READ_LINES; i = i + 1)
      read_data[i*LINE_BITS+:LINE_BITS] <=
          !reset && read && written && read_line + i < LINES ? lines[read_line+i] : 0;
  end
endmodule
