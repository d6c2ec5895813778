// Row r's input is delayed r cycles and column c's weight c cycles, so the two that arrive together
// meet in cell (r, c). Feed zeros when there is nothing to add.
module pe_grid #(
    parameter ROWS = 4,
    parameter COLS = 4,
    parameter DATA_BITS = 16
) (
    input                       clock,
    input                       reset,
    input                       drain,
    input  [ROWS*DATA_BITS-1:0] inputs,
    input  [COLS*DATA_BITS-1:0] weights,
    output [ROWS*DATA_BITS-1:0] first_column
);
  // What is on the left edge, on the top edge, and in the sum of cell (r, c).
  wire [DATA_BITS-1:0] left[0:ROWS-1][0:COLS];
  wire [DATA_BITS-1:0] top [0:ROWS][0:COLS-1];
  wire [DATA_BITS-1:0] sum [0:ROWS-1][0:COLS];

  genvar r, c;
  generate
    for (c = 0; c < COLS; c = c + 1) begin : column
      delay_line #(.DATA_BITS(DATA_BITS), .CYCLES(c)) skew (
          .clock(clock),
          .reset(reset),
          .in   (weights[c*DATA_BITS+:DATA_BITS]),
          .out  (top[0][c])
      );
    end
    for (r = 0; r < ROWS; r = r + 1) begin : row
      delay_line #(.DATA_BITS(DATA_BITS), .CYCLES(r)) skew (
          .clock(clock),
          .reset(reset),
          .in   (inputs[r*DATA_BITS+:DATA_BITS]),
          .out  (left[r][0])
      );
      assign sum[r][COLS] = 0;  // so a whole drain leaves nothing behind
      assign first_column[r*DATA_BITS+:DATA_BITS] = sum[r][0];
      for (c = 0; c < COLS; c = c + 1) begin : place
        pe #(.DATA_BITS(DATA_BITS)) element (
            .clock     (clock),
            .reset     (reset),
            .drain     (drain),
            .input_in  (left[r][c]),
            .weight_in (top[r][c]),
            .sum_in    (sum[r][c+1]),
            .input_out (left[r][c+1]),
            .weight_out(top[r+1][c]),
            .sum       (sum[r][c])
        );
      end
    end
  endgenerate
endmodule
