import { useState } from 'react';
import { AppRegistry, Button, FlatList, Modal, Pressable, ScrollView, Switch, Text, TextInput, TouchableOpacity, View } from 'react-native-web';

const numbered = (word, length) => Array.from({ length }, (_, index) => `${word} ${index + 1}`);
const row = { flexDirection: 'row', alignItems: 'center', justifyContent: 'space-between', padding: 10, gap: 10 };

function Chat() {
  const [said, say] = useState('Chat');
  const [messages, setMessages] = useState(numbered('Message', 120));
  const [draft, setDraft] = useState('');
  const [muted, setMuted] = useState(false);
  const [asking, setAsking] = useState(false);
  const send = () => [setMessages([draft, ...messages]), setDraft('')];
  const message = ({ item }) => (
    <Pressable style={{ padding: 16 }} onPress={() => say(`Opened ${item}`)} onLongPress={() => say(`Pinned ${item}`)}><Text>{item}</Text></Pressable>
  );
  return (
    <View style={{ height: '100vh' }}>
      <View style={row}><Text style={{ fontSize: 20 }}>{said}</Text><Button title="Leave" onPress={() => setAsking(true)} /></View>
      <ScrollView horizontal style={{ flexGrow: 0, flexShrink: 0 }}>
        {numbered('Room', 12).map(room => (
          <TouchableOpacity key={room} style={{ padding: 14, margin: 4, backgroundColor: '#def' }} onPress={() => say(`Joined ${room}`)}><Text>{room}</Text></TouchableOpacity>
        ))}
      </ScrollView>
      <View style={row}><Text>Mute</Text><Switch value={muted} onValueChange={on => [setMuted(on), say(on ? 'Muted' : 'Chat')]} /></View>
      <FlatList inverted data={messages} renderItem={message} keyExtractor={item => item} windowSize={3} />
      <View style={row}>
        <TextInput style={{ flex: 1, borderWidth: 1, padding: 8 }} placeholder="Write a message" value={draft} onChangeText={setDraft} onSubmitEditing={send} />
        <Button title="Send" onPress={send} />
      </View>
      <Modal transparent animationType="slide" visible={asking}>
        <View style={{ marginTop: 'auto', padding: 24, gap: 12, backgroundColor: '#eee' }}>
          <Text>Leave this room?</Text>
          <Button title="Stay" onPress={() => setAsking(false)} /><Button title="Leave" onPress={() => [setAsking(false), say('You left')]} />
        </View>
      </Modal>
    </View>
  );
}

AppRegistry.registerComponent('Chat', () => Chat);
AppRegistry.runApplication('Chat', { rootTag: document.getElementById('root') });
