package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	keySize  = 32
	idSize   = 8
	saltSize = 16
	// headerSize is that of a sealed body's readable start: state.Sealed, and the id of a data key.
	headerSize = 1 + idSize
	// overhead is what encrypt adds: the salt, and GCM's nonce and tag.
	overhead = saltSize + 12 + 16
)

// secret is a key of the key file, or a data key.
type secret [keySize]byte

// keyID names a secret, and tells nothing about it.
type keyID [idSize]byte

func newSecret() (s secret) {
	_, _ = rand.Read(s[:]) // It never fails.
	return s
}

func (s *secret) id() keyID {
	sum := sha256.Sum256(append([]byte("keelson key id\x00"), s[:]...))
	return keyID(sum[:idSize])
}

func (id keyID) String() string { return hex.EncodeToString(id[:]) }

// aead returns AES-256-GCM under a key for one message. With random nonces a single key would be good
// for only 2^32 messages, which a busy resource reaches.
func (s *secret) aead(salt []byte) cipher.AEAD {
	// These fail only for other sizes of key.
	key, _ := hkdf.Expand(sha256.New, s[:], string(salt), keySize)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// encrypt appends to dst a message that opens only with the same secret and the same context.
func (s *secret) encrypt(dst, plain, context []byte) []byte {
	var salt [saltSize]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	return s.aead(salt[:]).Seal(append(dst, salt[:]...), nil, plain, context)
}

func (s *secret) decrypt(message, context []byte) ([]byte, error) {
	if len(message) < overhead {
		return nil, errors.New("the message is cut short")
	}
	return s.aead(message[:saltSize]).Open(nil, nil, message[saltSize:], context)
}

// isSealed reports whether a change has a sealed body.
func isSealed(c *storage.Change) bool { return len(c.Body) >= headerSize && c.Body[0] == state.Sealed }

// sealedWith returns the id of a sealed change's data key.
func sealedWith(c *storage.Change) keyID { return keyID(c.Body[1:headerSize]) }

// binding is what a sealed body is tied to: its header and the object's key. The revision is left out,
// since a restore gives a change another.
func binding(header []byte, key storage.Key) []byte {
	bound := binary.AppendVarint(append(make([]byte, 0, 128), header...), key.Workspace)
	for _, part := range []string{key.Resource, key.Namespace, key.Name} {
		bound = append(binary.AppendUvarint(bound, uint64(len(part))), part...)
	}
	return bound
}

// sealChange moves a change's index and body into a new, sealed body.
func sealChange(c *storage.Change, id keyID, key *secret) {
	plain := make([]byte, 0, binary.MaxVarintLen32+len(c.Index)+len(c.Body))
	plain = append(append(binary.AppendUvarint(plain, uint64(len(c.Index))), c.Index...), c.Body...)
	header := append(append(make([]byte, 0, headerSize+overhead+len(plain)), state.Sealed), id[:]...)
	c.Body, c.Index = key.encrypt(header, plain, binding(header, c.Key)), nil
}

// openChange undoes sealChange.
func openChange(c *storage.Change, key *secret) error {
	plain, err := key.decrypt(c.Body[headerSize:], binding(c.Body[:headerSize], c.Key))
	size, n := binary.Uvarint(plain)
	if err != nil || n <= 0 || size > uint64(len(plain)-n) {
		return fmt.Errorf("%s cannot be decrypted: it was changed or moved outside Keelson; restore the store from a backup", describe(c))
	}
	end := n + int(size)
	c.Index, c.Body = plain[n:end:end], plain[end:]
	return nil
}

func describe(c *storage.Change) string {
	return fmt.Sprintf("%s %s/%s at revision %d", c.Resource, c.Namespace, c.Name, c.Revision)
}
