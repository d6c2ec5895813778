// AMD's header of this name holds only the API's manual.
#pragma once
